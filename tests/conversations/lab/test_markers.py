"""The lab never renders a request. These tests do, and expect the same cache hits and the same facts held."""

from dataclasses import replace

import pytest

from conversations.context import STRATEGIES, Settings, build, text_of
from conversations.lab import background
from conversations.lab.cache import PromptCache
from conversations.lab.calls import calls_in
from conversations.lab.markers import markers_of
from conversations.lab.replay import Replay
from conversations.models import Policy
from tests.conversations.lab.chats import agent_source
from tests.support.markers import measure


def contexts(source, settings):
    calls = list(calls_in(source))
    extractions = (
        background.extractions(source.history, calls) if STRATEGIES[settings.strategy].uses_memory else {}
    )
    work = background.BackgroundWork(source, Policy(), settings, extractions)
    for call in calls:
        yield call, build(work.source, settings, upto=call.reply.start)
        list(work.after(call))


@pytest.mark.parametrize(("placement", "thinks"), [("system", False), ("messages", True)])
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_the_cache_is_hit_as_it_would_be_by_the_rendered_request(strategy, placement, thinks):
    source = agent_source(40, thinks=thinks)
    budget = 3000 if STRATEGIES[strategy].token_budget else None
    quick, plain = PromptCache(source.model), PromptCache(source.model)
    for call, context in contexts(source, Settings(strategy, budget, cache=True, placement=placement)):
        ours = quick.send(context.tokens, markers_of(context), call.at)
        theirs = plain.send(*measure(context.request), call.at)
        # The engine's sizes are upper bounds, a few tokens above a count of the rendered text.
        assert (ours.read, ours.written) == pytest.approx((theirs.read, theirs.written), abs=60), call


def test_no_marker_is_set_unless_the_settings_ask():
    source, settings = agent_source(3), Settings("full", cache=True)
    assert len(markers_of(build(source, settings))) == 2
    assert markers_of(build(source, replace(settings, cache=False))) == []


@pytest.mark.django_db
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_miss_is_exactly_a_reused_reference_that_the_rendered_request_lacks(strategy):
    source, settings = agent_source(40), Settings(strategy, 1900, cache=True)
    lacked = []
    for call, context in contexts(source, settings):
        request = context.request
        sent = " ".join(map(text_of, [request["system"], *(each["content"] for each in request["messages"])]))
        reference = "AB" + source.history.entries[call.reply.start].text.rpartition("AB")[2][:5]
        if reference not in sent:
            lacked.append((reference, call.reply.start))
    outcome = Replay(source).under(Policy(), settings)
    assert [(miss.text, miss.needed_at) for miss in outcome.misses] == lacked
