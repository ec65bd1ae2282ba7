"""What holds for every strategy, at every cut of any history."""

import copy
import math
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, given
from hypothesis import settings as hypothesis_settings

from conversations.context import STRATEGIES, History, build
from conversations.context.calibration import count_request
from conversations.context.tokens import binds_thinking
from tests.conversations.context import histories
from tests.conversations.context.histories import call, result, text, thinking
from tests.support.validity import THINKING, blocks, faults

any_case = given(histories.sources(), histories.settings, histories.next_messages)
quick = hypothesis_settings(max_examples=25, suppress_health_check=list(HealthCheck))


def contexts(source, settings, message):
    for strategy in STRATEGIES:
        for upto in range(len(source.history) + 1):
            context = build(source, replace(settings, strategy=strategy), upto=upto, message=message)
            if context.scene.length:
                yield context


def thinking_in(contents):
    return [
        {key: value for key, value in block.items() if key != "cache_control"}
        for content in contents
        for block in blocks(content)
        if block["type"] in THINKING and (block.get("signature") or block.get("data"))
    ]


@quick
@any_case
def test_a_request_is_valid_and_within_its_budget_or_flagged(source, settings, message):
    for context in contexts(source, settings, message):
        assert faults(context.request) == []
        recounted = math.ceil(count_request(context.request) * source.factor)
        assert context.over_budget or recounted <= (context.settings.token_budget or math.inf)
        assert len(context.fates) == context.upto


@quick
@any_case
def test_only_what_may_never_be_cut_takes_a_context_over_budget(source, settings, message):
    for context in contexts(source, settings, message):
        if context.over_budget and context.settings.strategy != "full":
            assert context.plan.cut.start == context.scene.latest_cut
            assert context.plan.record.text == context.plan.turn_record.text == ""


@quick
@any_case
def test_a_context_is_the_same_without_all_that_came_after_its_turn(source, settings, message):
    stored = copy.deepcopy([entry.content for entry in source.history.entries])
    for context in list(contexts(source, settings, message))[::3]:
        upto = context.upto
        as_it_was = replace(
            source,
            history=History(source.history.entries[:upto]),
            summaries=[summary for summary in source.summaries if summary.covers <= upto],
            corrections=[each for each in source.corrections if each.position < upto],
            memory=[
                item if item.ended_at is None or item.ended_at < upto else item._replace(ended_at=None)
                for item in source.memory
                if item.position < upto
            ],
        )
        then = build(as_it_was, context.settings, message=message)
        assert (then.request, then.fates, then.tokens) == (context.request, context.fates, context.tokens)
    assert stored == [entry.content for entry in source.history.entries]


@quick
@any_case
def test_thinking_goes_back_in_its_own_turn_and_never_after_a_changed_prefix(source, settings, message):
    for context in contexts(source, settings, message):
        scene, plan = context.scene, context.plan
        sent = thinking_in(histories.contents(context.request))
        kept = [*scene.compacted, *range(plan.cut.start, scene.length)]
        own = thinking_in(scene.entry(at).content for at in kept if at >= scene.turn_start(1))
        assert sent[len(sent) - len(own) :] == own
        if plan.record.text or plan.turn_record.text or plan.cut.start > scene.first:
            assert sent == own
        if own and plan.cut.start > scene.question and binds_thinking(source.model):
            assert "drop_block" in str(context.request["extra_body"])


MARKED = text("Hi") | {"cache_control": {"type": "ephemeral"}}


@pytest.mark.parametrize(
    "said",
    [
        [("assistant", "Hi"), ("user", "Hi")],
        [("user", "Hi"), ("assistant", "Hi")],
        [("user", [])],
        [("user", [text(" ")])],
        [("user", [result()])],
        [("user", "Hi"), ("assistant", [call()]), ("user", "Well?")],
        [("user", "Hi"), ("assistant", [call()]), ("user", [text("Here"), result()])],
        [("user", "Hi"), ("assistant", [call()]), ("system", "Hurry"), ("user", [result()])],
        [("user", "Hi"), *[("assistant", [call()]), ("user", [result()])] * 2],
        [("user", "Hi"), ("assistant", [result(kind="web_search_tool_result")]), ("user", "Hi")],
        [("user", "Hi"), ("assistant", [{"type": "compaction", "signature": "s"}]), ("user", "Hi")],
        [("user", [MARKED] * 5)],
        [("user", "Hi"), ("assistant", [MARKED | thinking()]), ("user", "Hi")],
    ],
)
def test_the_checker_finds_each_kind_of_fault(said):
    assert faults({"messages": [{"role": role, "content": content} for role, content in said]})
