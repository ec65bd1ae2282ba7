"""`auto`, and the lifetime of cache entries."""

import random
from dataclasses import replace
from datetime import timedelta
from itertools import cycle, pairwise

import pytest

from conversations.context import Entry, History, Settings, Source, StoredSummary, build
from conversations.context.pauses import CacheRates, Pauses, UsualPauses
from conversations.context.summary_timing import memory_is_wanted
from conversations.lab.calls import calls_in
from conversations.lab.replay import Replay
from conversations.models import Policy
from tests.conversations.context.histories import words_of
from tests.conversations.lab.chats import MODEL, NOON, agent_source, small_talk, words

AUTO = Settings("auto", token_budget=4000)
BRISK, BREAK, NIGHT = 30, 20 * 60, 10 * 3600


def paced(turns, pauses, **fields):
    """A chat whose turns follow these pauses in a cycle, in seconds."""
    chance, at, entries = random.Random(0), NOON, []
    for _, pause in zip(range(turns), cycle(pauses)):
        at += timedelta(seconds=pause)
        entries += [Entry.of(role, small_talk(chance), at) for role in ("user", "assistant")]
    return Source(History(entries), MODEL, words(1100), **fields)


def contexts(source, settings=AUTO):
    return [build(source, settings, upto=upto) for upto in range(1, len(source.history), 2)]


def markers(request):
    parts = [*request["system"], *(block for each in request["messages"] for block in each["content"])]
    return [part["cache_control"] for part in parts if isinstance(part, dict) and "cache_control" in part]


@pytest.mark.parametrize(
    ("pauses", "lifetime"),
    [
        ([BRISK], "5m"),
        ([BREAK], "1h"),
        ([BRISK, BREAK, BREAK, NIGHT], "1h"),
        ([NIGHT, BRISK], "5m"),
        ([NIGHT], None),
    ],
)
def test_entries_last_as_long_as_the_pauses_make_cheapest(pauses, lifetime):
    context = build(paced(31, pauses), AUTO)
    assert context.lifetime == lifetime
    assert {marker.get("ttl", "5m") for marker in markers(context.request)} == {lifetime or "5m"}


def test_one_pause_is_not_taken_for_a_habit():
    assert {each.lifetime for each in contexts(paced(12, [BRISK, BREAK, *[BRISK] * 10]))} == {"5m"}


def test_the_models_own_rates_decide():
    source = paced(20, [BRISK, BREAK, NIGHT])
    assert build(source, AUTO).lifetime == "1h"
    assert build(replace(source, cache_rates=CacheRates(write_1h=4)), AUTO).lifetime == "5m"


def test_earlier_conversations_decide_until_this_one_has_pauses_of_its_own():
    source = paced(40, [NIGHT, BRISK], usual_pauses=UsualPauses("app", Pauses(10, 80, 10)))
    first, *_, last = contexts(source)
    assert (first.lifetime, last.lifetime) == ("1h", "5m")
    assert "the app's earlier conversations" in first.lifetime_reason


@pytest.mark.parametrize(("ttl", "marker"), [("5m", {}), ("1h", {"ttl": "1h"}), ("auto", {"ttl": "1h"})])
def test_any_strategy_takes_a_lifetime(ttl, marker):
    request = build(paced(9, [BREAK]), Settings("full", cache=True, cache_ttl=ttl)).request
    assert markers(request) == [{"type": "ephemeral"} | marker] * 2


def test_a_next_message_comes_now_unless_the_context_looks_back():
    source = paced(6, [BREAK, BREAK, BRISK, BRISK, BRISK, BRISK])
    source = replace(
        source, history=History(source.history.entries[:4]), now=NOON + timedelta(seconds=3 * BREAK)
    )
    assert build(source, AUTO, message="Hi").lifetime == "1h"
    assert build(source, AUTO, message="Hi", upto=4).lifetime == "5m"


@pytest.mark.django_db
def test_a_brisk_chat_that_fits_gets_cached_full_history_and_pays_for_no_memory():
    source = agent_source(30)
    assert build(source, Settings("auto")).request == build(source, Settings("full", cache=True)).request
    auto, full, hybrid = (Replay(source).under(Policy(strategy=name)) for name in ("auto", "full", "hybrid"))
    assert auto.cost_nanos == full.cost_nanos < hybrid.cost_nanos


def test_memory_is_wanted_once_something_is_cut_or_other_conversations_may_use_it():
    short, long = paced(5, [BRISK]), paced(80, [BRISK])
    assert not memory_is_wanted(short, AUTO)
    assert memory_is_wanted(long, AUTO)
    assert memory_is_wanted(short, replace(AUTO, user_memory=True))


def test_cuts_are_made_while_the_cache_is_cold():
    source = paced(150, [NIGHT, BRISK, BRISK])

    def moves(settings):
        pairs = enumerate(pairwise(contexts(source, settings)), 1)
        return [(turn % 3, after) for turn, (before, after) in pairs if before.plan.cut != after.plan.cut]

    assert len(moves(AUTO)) > 5
    assert {since_cold for since_cold, _ in moves(AUTO)} == {0}
    assert {since_cold for since_cold, _ in moves(replace(AUTO, strategy="hybrid"))} != {0}
    assert any("brought forward" in context.reasons[0] for _, context in moves(AUTO))


def test_a_new_summary_waits_for_a_cold_cache_but_an_edit_does_not():
    old, new = StoredSummary("The first summary.", 60), StoredSummary("The second summary.", 70)
    source = paced(44, [NIGHT, BRISK, BRISK, BRISK], summaries=[old, new])
    warm = build(source, AUTO, upto=2 * 42 + 1)
    assert "first summary" in words_of(warm.request)
    assert "A newer summary waits" in warm.reasons[1]
    cold = replace(source, now=source.history.entries[-1].created_at + timedelta(seconds=NIGHT))
    assert "second summary" in words_of(build(cold, AUTO, message="Hi").request)
    edited = replace(source, summaries=[old, new._replace(is_edit=True)])
    assert "second summary" in words_of(build(edited, AUTO, upto=2 * 42 + 1).request)


def test_with_no_cold_moment_in_sight_a_summary_is_taken_at_once():
    source = paced(43, [BRISK], summaries=[StoredSummary("The first.", 40), StoredSummary("The second.", 72)])
    assert "The second." in words_of(build(source, AUTO).request)


@pytest.mark.parametrize("budget", [2400, 2600])
def test_while_the_cache_is_warm_the_prompt_changes_only_when_it_no_longer_fits(budget):
    source = agent_source(24)
    calls = [build(source, Settings("auto", budget), upto=call.reply.start) for call in calls_in(source)]
    changes = [(old, new) for old, new in pairwise(calls) if old.plan.record.text != new.plan.record.text]

    assert len(changes) > 2
    for old, new in changes:
        assert new.scene.size(old.plan.cut) + old.plan.record.tokens > new.scene.room
        assert "The cut was made at this call" in new.reasons[0]


def test_a_live_call_gets_the_request_that_later_calls_take_it_to_have_had():
    source, settings = agent_source(24), Settings("auto", 2400)
    for call in calls_in(source):
        *stored, newest = source.history.entries[: call.reply.start]
        live = build(replace(source, history=History(stored)), settings, message=newest.content)
        assert live.request == build(source, settings, upto=call.reply.start).request


def test_it_uses_nothing_from_the_future():
    chance = random.Random(1)
    source = paced(90, [chance.choice([BRISK, BRISK, BREAK, BREAK, NIGHT]) for _ in range(90)])
    for context in reversed(contexts(source)[::4]):
        then = replace(source, history=History(source.history.entries[: context.upto]))
        for built in (build(then, AUTO), build(source, AUTO, upto=context.upto)):
            assert (built.request, built.reasons) == (context.request, context.reasons)


@pytest.mark.parametrize("pauses", [[BRISK], [BRISK, BREAK, BREAK, NIGHT], [NIGHT, BRISK, BRISK], [NIGHT]])
@pytest.mark.django_db
def test_a_long_chat_costs_less_than_under_hybrid_and_keeps_its_facts(pauses):
    source, times = agent_source(90), paced(400, pauses).history.entries[::2]
    turns = source.history.turn_starts
    entries = [
        replace(entry, created_at=times[sum(start <= at for start in turns)].created_at)
        for at, entry in enumerate(source.history.entries)
    ]
    replay = Replay(replace(source, history=History(entries)))
    auto, hybrid = (replay.under(Policy(strategy=name, token_budget=5000)) for name in ("auto", "hybrid"))
    assert auto.cost_nanos < hybrid.cost_nanos
    assert len(auto.misses) <= len(hybrid.misses)
