import pytest
from django.template import Context, Template
from hypothesis import given
from hypothesis import strategies as st

from conversations.views.parts import DisplayMessage, fill_parts


def call(id, name="look_up", **arguments):
    return {"type": "tool_use", "id": id, "name": name, "input": arguments}


def result(id, content, **more):
    return {"type": "tool_result", "tool_use_id": id, "content": content, **more}


def text(words, **more):
    return {"type": "text", "text": words, **more}


def rendered(content, role="assistant"):
    messages = [{"role": role, "content": content}]
    return Template("{% load browsing %}{% chat messages %}").render(Context({"messages": messages}))


def test_results_fold_into_their_calls_in_any_order():
    asked, answered = fill_parts(
        [
            DisplayMessage("assistant", [call("a"), call("b")]),
            DisplayMessage("user", [result("b", "second", is_error=True), result("a", "first")]),
        ]
    )
    assert [(tool.result.text, tool.result.is_error) for tool in asked.parts] == [
        ("first", False),
        ("second", True),
    ]
    assert not answered.is_shown


def test_a_reused_id_is_answered_for_the_latest_call():
    unanswered, _, answered, _ = fill_parts(
        [
            DisplayMessage("assistant", [call("a")]),
            DisplayMessage("user", "Never mind"),
            DisplayMessage("assistant", [call("a"), call("a")]),
            DisplayMessage("user", [result("a", "one"), result("a", "two")]),
        ]
    )
    assert unanswered.parts[0].result is None
    assert [tool.result.text for tool in answered.parts] == ["one", "two"]


def test_words_beside_a_result_and_a_result_without_a_call_stay_visible():
    _, answered = fill_parts(
        [
            DisplayMessage("assistant", [call("a")]),
            DisplayMessage("user", [result("a", "found"), result("z", "stray"), text("Also this")]),
        ]
    )
    stray, words = answered.parts
    assert (answered.is_shown, stray.result.text, words.text) == (True, "stray", "Also this")


def test_a_server_tools_error_is_shown_with_its_code():
    failure = {"type": "web_search_tool_result_error", "error_code": "max_uses_exceeded"}
    blocks = [call("s") | {"type": "server_tool_use"}, result("s", failure, type="web_search_tool_result")]
    [tool] = fill_parts([DisplayMessage("assistant", blocks)])[0].parts
    assert tool.result.is_error
    assert "max_uses_exceeded" in tool.result.text


def test_a_sentence_split_by_citations_is_joined_and_lists_each_source_once():
    cited = [{"title": "Timetable", "url": "https://example.com/t"}, {"title": "Odd", "url": "javascript:1"}]
    html = rendered([text("It leaves "), text("at nine", citations=cited), text(".", citations=cited)])
    assert "<p>It leaves at nine.</p>" in html
    assert html.count('href="https://example.com/t"') == 1
    assert "javascript:" not in html


@pytest.mark.parametrize(
    ("block", "shown"),
    [
        ({"type": "thinking", "thinking": "Let me see", "signature": "opaque"}, "Let me see"),
        ({"type": "redacted_thinking", "data": "opaque"}, "did not disclose"),
        ({"type": "compaction", "content": "So far"}, "So far"),
        ({"type": "hologram", "depth": 3}, "Hologram"),
        (
            {"type": "document", "title": "Terms", "source": {"type": "text", "data": "No refunds"}},
            "No refunds",
        ),
        ({"type": "image", "source": {"type": "base64", "data": "opaque" * 1000}}, "4.4\xa0KB"),
        ({"type": "image", "source": {"type": "file", "file_id": "file_01"}}, "file_01"),
    ],
)
def test_every_kind_of_block_shows_its_words_and_not_its_payload(block, shown):
    html = rendered([block])
    assert shown in html
    assert "opaque" not in html


def test_a_remote_picture_is_a_link_and_is_never_loaded():
    address = "https://example.com/a.png"
    html = rendered([text(f"![]({address})"), {"type": "image", "source": {"type": "url", "url": address}}])
    assert "<img" not in html
    assert f'href="{address}"' in html


FIELDS = [
    "text",
    "content",
    "source",
    "input",
    "id",
    "tool_use_id",
    "name",
    "citations",
    "url",
    "data",
    "title",
]
KINDS = st.sampled_from(["text", "image", "tool_use", "tool_result", "thinking", "base64", "url", "<script>"])


def blocks(values):
    return st.fixed_dictionaries({"type": KINDS}, optional=dict.fromkeys(FIELDS, values))


values = st.recursive(
    st.sampled_from([None, 1, "", "[", "<script>"]),
    lambda inner: st.lists(inner) | blocks(inner),
    max_leaves=4,
)


@given(st.lists(blocks(values), max_size=2))
def test_blocks_of_any_shape_render_as_text(content):
    assert "<script" not in rendered(content)
