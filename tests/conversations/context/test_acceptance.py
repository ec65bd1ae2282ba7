"""A bot plays whole conversations against a checker that signs thinking as the API does."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import HealthCheck, given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from conversations.context import (
    STRATEGIES,
    Entry,
    History,
    Settings,
    Source,
    StoredMemory,
    StoredSummary,
    build,
)
from conversations.context.tools import anthropic_tools, foreign_tools
from tests.conversations.context import histories
from tests.conversations.context.histories import (
    BINDING_MODEL,
    COMPACTION,
    FOREIGN_TOOLS,
    MODEL,
    call,
    result,
    source,
    text,
    thinking,
)
from tests.support.validity import Signer, faults

CHANGES = {
    "fact": lambda now: replace(now, facts=[] if now.facts else ["A refund was promised."]),
    "prompt": lambda now: replace(now, system_prompt=f"{now.system_prompt} Be brief."),
    "summary": lambda now: replace(now, summaries=[StoredSummary("About a lamp.", len(now.history) // 2)]),
    "memory": lambda now: replace(
        now, memory=[StoredMemory("context", "Has a cat.", 0, len(now.history) + 3)]
    ),
}


def play(script, model, settings, changes=None):
    """Yields each context with the API as it stood. `changes` are keyed by the call that follows them."""
    api, at, calls = Signer(), datetime(2026, 6, 1, tzinfo=UTC), 0
    now = Source(History(), model, "You sell lamps.", FOREIGN_TOOLS)
    for pause, said, rounds in script:
        at += timedelta(seconds=pause)
        for reply, output in rounds:
            if change := (changes or {}).get(calls := calls + 1):
                now = CHANGES[change](now)
            now.history.append(Entry.of("user", said, at))
            context = build(now, settings)
            yield context, api
            now.history.append(Entry.of("assistant", api.sign(context.request, reply), at))
            said = [result(reply[-1].get("id"), output)]


quick = hypothesis_settings(max_examples=25, suppress_health_check=list(HealthCheck))
changes = st.dictionaries(st.integers(2, 20), st.sampled_from(list(CHANGES)), max_size=4)


@quick
@given(
    histories.scripts(),
    st.sampled_from([MODEL, BINDING_MODEL, "claude-fable-5-1"]),
    histories.settings,
    changes,
)
def test_every_request_of_every_strategy_is_accepted_whatever_changes_meanwhile(
    script, model, settings, changes
):
    for strategy in STRATEGIES:
        for context, api in play(script, model, replace(settings, strategy=strategy), changes):
            assert api.faults(context.request) == []


@quick
@given(histories.scripts(), histories.settings)
def test_no_thinking_is_stale_unless_its_turn_outgrew_the_budget(script, settings):
    script = [
        (
            pause,
            said,
            [
                ([block for block in reply if block["type"] != "compaction"], output)
                for reply, output in rounds
            ],
        )
        for pause, said, rounds in script
    ]
    for strategy in STRATEGIES:
        for context, api in play(script, BINDING_MODEL, replace(settings, strategy=strategy)):
            if context.scene.question == context.scene.length - 1:
                assert api.stale(context.request) == []
            if not context.scene.thinking(context.scene.question, context.scene.length):
                first_thought = context
            elif not replace(first_thought, scene=context.scene).over_budget:
                assert api.stale(context.request) == []


def test_thinking_that_was_written_beside_a_memory_item_is_not_sent_once_the_item_has_ended():
    said = ["I have a cat.", "Good.", "Hm?", [thinking(), text("Yes.")], "I lost my cat."]
    memory = [StoredMemory("context", "Has a cat.", 0, ended_at=4)]
    assert "thinking" not in str(build(source(*said, model=BINDING_MODEL, memory=memory), Settings()).request)


@pytest.mark.parametrize(
    ("block", "betas"),
    [
        (text("Hi"), []),
        (thinking(), []),
        (COMPACTION, ["compact-2026-01-12"]),
        (COMPACTION | {"signature": "s"}, ["compact-2026-09-04"]),
    ],
)
def test_a_context_has_only_the_betas_that_it_needs(block, betas):
    assert build(source("Hi", [block, text("Hello")], "Well?"), Settings("full")).betas == betas


def test_a_citation_goes_with_its_document():
    document = {"type": "document", "source": {"type": "text", "data": "Terms"}}
    cited = text("No.") | {"citations": [{"type": "char_location", "document_index": 0}]}
    chat = source([document], "Read.", "Can I cancel?", [cited], "Why?")
    assert cited in build(chat, Settings("full")).request["messages"][3]["content"]
    assert build(chat, Settings("last_turns", max_turns=2)).request["messages"][1]["content"] == [text("No.")]


def test_tools_are_in_anthropics_form_and_those_left_out_are_named():
    assert anthropic_tools(FOREIGN_TOOLS) == [
        {"name": name, "input_schema": {"type": "object"}} for name in ("find", "book", "cancel")
    ]
    assert foreign_tools(FOREIGN_TOOLS) == ["web_search_preview"]


@pytest.mark.parametrize(
    ("model", "given", "sent"), [(MODEL, None, 1024), (BINDING_MODEL, None, 16_000), (BINDING_MODEL, 50, 50)]
)
def test_the_reply_has_room_for_thinking_unless_its_size_is_given(model, given, sent):
    assert build(source("Hi", model=model), Settings(max_tokens=given)).request["max_tokens"] == sent


def request_of(*contents, **fields):
    said = [{"role": "assistant" if at % 2 else "user", "content": each} for at, each in enumerate(contents)]
    return {"model": BINDING_MODEL, "max_tokens": 4000, "messages": said} | fields


@pytest.mark.parametrize(
    "sent",
    [
        request_of("Hi", [{"type": "thinking", "thinking": "Hm."}], "Hi"),
        request_of([text("Hi") | histories.WEB_CITATION]),
        request_of("Hi", [text("Hi") | {"citations": [{"document_index": 0}]}], "Hi"),
        *(request_of("Hi", tools=[tool]) for tool in FOREIGN_TOOLS),
        request_of("Hi", [COMPACTION], "Hi"),
        request_of("Hi", extra_body={"thinking": {"block_binding": {}}}),
        request_of("Hi", max_tokens=1024),
        request_of("Hi", thinking={"type": "disabled"}),
    ],
)
def test_the_checker_finds_wrong_forms_missing_betas_and_no_room_to_think(sent):
    assert faults(sent)


def test_the_checker_finds_thinking_that_is_stale_changed_or_missing():
    api = Signer()
    thought, use = api.sign(request_of("Hi"), [thinking(), call()])
    assert api.faults(request_of("Hi", [thought, use], [result()])) == []
    assert api.faults(request_of("Hello", [thought, use], [result()]))
    assert api.faults(request_of("Hi", [thought, use], [result()], system="Be brief."))
    assert api.faults(request_of("Hi", [thought | {"thinking": "Other."}, use], [result()]))
    assert api.faults(request_of("Hi", [use], [result()]))
