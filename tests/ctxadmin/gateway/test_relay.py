import pytest

from tests.support.claude import Answer, FakeClaude, message, streamed
from tests.support.gateway import Gateway

pytestmark = pytest.mark.services


def test_calls_are_relayed_and_charged(tmp_path):
    with FakeClaude() as claude, Gateway(tmp_path, claude.url) as gateway:
        assert gateway.call(user="ann").json()["content"][0]["text"] == "Noted."
        claude.answers.append(Answer(stream := streamed(message())))
        assert gateway.call("Again", user="ann").text == stream
        gateway.wait_until_recorded()
        assert (
            gateway.rows("SELECT user_id, app, cost_nanos FROM costs_charge")
            == [("ann", "bot", 6_000_000)] * 2
        )
