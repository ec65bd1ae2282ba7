"""In nano-dollars a token, Sonnet 4.6 costs 3,000 in, 15,000 out, 300 read, 3,750 written."""

import json
import re
from dataclasses import replace
from datetime import timedelta

import pytest

from conversations.context import Entry, History, Settings, Source, StoredMemory, StoredSummary, build
from conversations.lab.calls import calls_in
from conversations.lab.replay import Miss, Replay
from conversations.lab.turn_costs import cost_of_turn
from conversations.models import Policy
from conversations.sources import source_of
from tests.conversations.lab.chats import MODEL, NOON, agent_source, even_source, order_chat, words

pytestmark = pytest.mark.django_db

FULL = Settings("full", cache=True)
REPLIES = 3 * 97 * 15_000


def three_turns(**options):
    """Prompts of 2,100, 2,300 and 2,500 tokens, and replies of 97."""
    return even_source(3, size=100, system=2000, **options)


def under(source, settings, **policy):
    return Replay(source).under(Policy(**policy), settings)


def test_without_markers_every_token_is_billed_in_full():
    outcome = under(three_turns(), Settings("full"))
    assert (outcome.input_tokens, outcome.peak_tokens, outcome.output_tokens) == (6900, 2500, 291)
    assert (outcome.cost_nanos, outcome.overhead_nanos) == (6900 * 3000 + REPLIES, 0)


def test_each_cached_call_reads_the_last_prompt_and_writes_what_is_new():
    outcome = under(three_turns(), FULL)
    assert (outcome.cache_read_tokens, outcome.cache_write_tokens) == (4400, 2500)
    assert outcome.cost_nanos == 4400 * 300 + 2500 * 3750 + REPLIES


def test_after_long_pauses_caching_costs_more_than_not_caching():
    assert under(three_turns(gap=timedelta(minutes=6)), FULL).cost_nanos == 6900 * 3750 + REPLIES


def test_a_sliding_window_reads_only_the_system_prompt():
    outcome = under(three_turns(), Settings("last_turns", max_turns=1, cache=True))
    assert (outcome.cache_read_tokens, outcome.cache_write_tokens) == (4000, 2300)


def test_a_prompt_below_the_models_least_size_pays_the_plain_rate():
    outcome = under(three_turns(model="claude-haiku-4-5"), FULL)
    assert outcome.cost_nanos == 6900 * 1000 + 291 * 5000


def test_only_the_calls_past_a_long_prompt_tier_pay_it():
    outcome = under(even_source(2, size=40_000, system=0, model="claude-haiku-5-5"), Settings("full"))
    assert outcome.cost_nanos == (40_000 + 5 * 120_000) * 100 + (1 + 5) * 39_997 * 500


def test_turns_that_would_overflow_the_window_are_counted():
    source = even_source(4, size=50_000, system=0, model="claude-haiku-4-5")
    assert under(source, FULL).overflows == 2
    assert under(source, Settings("last_turns", max_turns=1)).overflows == 0


def test_a_sliding_window_sends_78_percent_fewer_tokens_and_costs_twice_as_much():
    turn = [Entry.of("user", words(47), NOON), Entry.of("assistant", words(97), NOON)]  # 150 tokens, framed.
    replay = Replay(Source(History(turn * 200), MODEL, words(500), token_factor=1))
    last_20 = Settings("last_turns", max_turns=21)  # With the one that is being answered.
    outcomes = [replay.under(Policy(), each) for each in (FULL, last_20, replace(last_20, cache=True))]
    prompts = [round((each.cost_nanos - each.output_tokens * 15_000) / 1e9, 2) for each in outcomes]
    assert [each.input_tokens for each in outcomes] == [3_095_000, 678_500, 678_500]
    assert prompts == [1.04, 2.04, 2.42]  # Markers make it worse: it writes what it will never read.


def test_a_model_with_no_price_has_tokens_and_no_cost():
    outcome = under(three_turns(model="our-own"), FULL)
    assert (outcome.input_tokens, outcome.cost_nanos, outcome.overhead_nanos) == (6900, None, None)


class TestSummariesAndMemory:
    SUMMARY = Settings("summary", 3000, cache=True)

    def test_their_calls_are_part_of_the_cost_at_the_summary_models_rates(self):
        source = agent_source(60)
        haiku, sonnet = under(source, self.SUMMARY), under(source, self.SUMMARY, summary_model=MODEL)
        assert sonnet.overhead_nanos == 3 * haiku.overhead_nanos > 0
        assert sonnet.cost_nanos - sonnet.overhead_nanos == haiku.cost_nanos - haiku.overhead_nanos

    def test_a_summary_model_with_no_price_leaves_the_whole_cost_unknown(self):
        assert under(agent_source(60), self.SUMMARY, summary_model="our-own").cost_nanos is None

    def test_a_conversation_that_fits_is_never_summarised(self):
        assert under(three_turns(), Settings("summary", cache=True)) == under(three_turns(), FULL)

    def test_the_policys_threshold_sets_them_off_sooner(self):
        source, roomy = agent_source(30), Settings("summary", 100_000)
        assert under(source, roomy).overhead_nanos == 0
        assert under(source, roomy, summarise_after_messages=10).overhead_nanos > 0

    def test_memory_is_read_every_four_turns(self):
        three, four, eight = (under(even_source(n), Settings("memory")).overhead_nanos for n in (3, 4, 8))
        assert (three, eight) == (0, 2 * four)
        assert four > 0

    def test_what_is_stored_plays_no_part_since_another_policy_made_it(self):
        source, settings = agent_source(40), Settings("hybrid", 2500)
        stored = replace(
            source, summaries=[StoredSummary("Long ago.", 20)], memory=[StoredMemory("context", "A note.", 0)]
        )
        assert under(stored, settings) == under(source, settings)

    def test_summarising_pays_from_the_turn_where_its_total_falls_below_full_history(self):
        def saving(turns):
            source = agent_source(turns)
            return under(source, FULL).cost_nanos - under(source, self.SUMMARY).cost_nanos

        turn = under(agent_source(200), self.SUMMARY).pays_from_turn
        assert saving(turn - 1) <= 0 < saving(turn + 1)
        assert under(agent_source(25), self.SUMMARY).pays_from_turn is None


class TestFacts:
    @pytest.fixture
    def replay(self):
        with source_of(order_chat()) as source:
            yield Replay(source)

    def test_a_window_misses_the_fact_that_it_dropped(self, replay):
        assert replay.needed == 1
        assert replay.under(Policy(strategy="last_turns")).misses == [Miss("48213", "identifier", 0, 59, 30)]

    @pytest.mark.parametrize("strategy", ["memory", "hybrid", "recall"])
    def test_a_fact_that_a_record_carries_is_kept(self, replay, strategy):
        outcome = replay.under(Policy(strategy=strategy, token_budget=1000))
        assert (outcome.misses, outcome.peak_tokens <= 1000) == ([], True)


@pytest.mark.parametrize("strategy", ["last_turns", "token_window", "summary"])
def test_a_miss_is_a_fact_that_the_rendered_request_lacks(strategy):
    source, settings = agent_source(40), Settings(strategy, 2000)
    lacking = []
    for call in calls_in(source):
        request = json.dumps(build(source, settings, upto=call.reply.start).request)
        reused = re.findall(r"AB\d{5}", source.history.entries[call.reply.start].text)
        lacking += [(fact, call.reply.start) for fact in reused if fact not in request]
    outcome = under(source, settings, summarise_after_tokens=10**6)
    assert [(miss.text, miss.needed_at) for miss in outcome.misses] == lacking != []


class TestCalls:
    def calls(self, *roles):
        return list(calls_in(Source(History(Entry.of(role, "Hello") for role in roles), MODEL)))

    def test_a_greeting_and_an_unanswered_message_are_no_calls(self):
        assert [call.reply for call in self.calls("assistant", "user", "assistant", "user")] == [range(2, 3)]

    def test_replies_in_a_row_are_one_call_whatever_system_message_comes_between(self):
        calls = self.calls("user", "system", "assistant", "assistant", "system", "assistant")
        assert [call.reply for call in calls] == [range(2, 4)]

    def test_a_tool_loop_makes_several_calls_in_one_turn(self):
        assert [call.turn for call in calls_in(agent_source(3))] == [1, 2, 2, 3]

    def test_a_clock_that_jumps_back_revives_no_cache_entry(self):
        times = [NOON, NOON, NOON - timedelta(hours=1), NOON]
        entries = [
            Entry.of(role, "Hi", at) for role, at in zip(["user", "assistant"] * 2, times, strict=True)
        ]
        assert [call.at for call in calls_in(Source(History(entries), MODEL))] == [NOON, NOON]

    def test_a_conversation_with_no_reply_costs_nothing(self):
        outcome = under(Source(History(), MODEL), Settings("hybrid"))
        assert (outcome.input_tokens, outcome.cost_nanos) == (0, 0)


class TestCostOfTurn:
    @pytest.mark.parametrize("strategy", ["full", "last_turns", "token_window"])
    def test_the_turns_add_up_to_the_replay_without_its_replies(self, strategy):
        source, settings = agent_source(25), Settings(strategy, 3000, cache=True)
        outcome = under(source, settings)
        turns = [cost_of_turn(source, settings, upto=call.reply.start) for call in calls_in(source)]
        assert sum(turns) == outcome.cost_nanos - outcome.output_tokens * 15_000

    def test_a_pause_before_the_turn_empties_the_cache(self):
        assert cost_of_turn(three_turns(gap=timedelta(hours=1)), FULL) == 2500 * 3750

    def test_a_next_message_follows_at_once(self):
        source = three_turns(gap=timedelta(hours=1))
        assert cost_of_turn(source, FULL, message=words(97)) == 2500 * 300 + 200 * 3750

    def test_a_first_message_finds_nothing_cached(self):
        assert cost_of_turn(three_turns(), FULL, upto=0, message=words(97)) == 2100 * 3750

    def test_it_is_unknown_for_a_model_with_no_price(self):
        assert cost_of_turn(three_turns(model="our-own"), FULL) is None
