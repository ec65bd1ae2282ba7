import pytest

from conversations.formats.records import ConversationIn
from tests.conversations.formats.calls import read
from tests.support.claude import message


@pytest.mark.parametrize(
    ("given", "tags"),
    [
        (
            {"tenant": "acme", "seats": 3, "trial": False, "plan": None},
            {"tenant": "acme", "seats": "3", "trial": "false"},
        ),
        (
            ["tenant: acme", "beta", "url:http://a", "beta", ""],
            {"tenant": "acme", "beta": "true", "url": "http://a"},
        ),
        ("tenant:acme,beta", {"tenant": "acme", "beta": "true"}),
        (None, {}),
    ],
)
def test_tags_come_as_an_object_or_a_list(given, tags):
    for record in read(message(), tags=given), ConversationIn.model_validate({"user_id": "u", "tags": given}):
        assert (record.tags, record.warnings) == (tags, [])


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        ("note:" + "x" * 256, "256 characters; the limit is 255"),
        ({"owner": {"name": "Ada"}}, "not text"),
        (":x", "no key"),
        ("tenant:other", "another value"),
    ],
)
def test_a_tag_that_cannot_be_kept_is_reported_and_the_rest_stay(bad, reason):
    call = read(message(), tags=["tenant:acme", bad, "k:" + "é" * 255])
    [warning] = call.warnings

    assert call.tags == {"tenant": "acme", "k": "é" * 255}
    assert reason in warning


def test_past_32_tags_the_loss_is_reported_briefly():
    call = read(message(), tags={f"k{n}": n for n in range(1000)}, warnings=["Not the sender's to say."])

    assert list(call.tags) == [f"k{n}" for n in range(32)]
    assert (len(call.warnings), call.warnings[-1]) == (6, "In all, 968 tags were left out.")
