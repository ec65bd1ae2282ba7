from datetime import UTC, datetime, timedelta

import pytest

from conversations.lab.cache import Marker, PromptCache, PromptTokens, min_cacheable_tokens

NOON = datetime(2026, 12, 1, 12, tzinfo=UTC)


def at(minutes):
    return NOON + timedelta(minutes=minutes)


@pytest.fixture
def cache():
    return PromptCache("claude-sonnet-4-6")


def test_a_prompt_without_markers_is_billed_in_full_and_leaves_nothing(cache):
    assert cache.send(5000, [], at(0)) == PromptTokens(5000)
    assert cache.send(5000, [Marker(5000, ["a"])], at(0)) == PromptTokens(0, 0, 5000)


def test_a_grown_prompt_reads_the_old_prefix_and_writes_the_rest(cache):
    assert cache.send(2010, [Marker(2000, ["a"])], at(0)) == PromptTokens(uncached=10, written=2000)
    assert cache.send(2300, [Marker(2300, ["ab", "a"])], at(1)) == PromptTokens(
        uncached=0, read=2000, written=300
    )


def test_a_changed_prefix_reads_only_up_to_an_earlier_marker(cache):
    system = Marker(1500, ["system"])
    cache.send(3000, [system, Marker(3000, ["a"])], at(0))
    assert cache.send(3000, [system, Marker(3000, ["b"])], at(1)) == PromptTokens(0, 1500, 1500)


def test_an_entry_expires_five_minutes_after_its_last_use(cache):
    marker = [Marker(2000, ["a"])]
    assert [cache.send(2000, marker, at(minute)).read for minute in (0, 4, 8, 14)] == [0, 2000, 2000, 0]


def test_reading_a_prefix_by_looking_back_renews_it(cache):
    cache.send(2000, [Marker(2000, ["a"])], at(0))
    cache.send(2100, [Marker(2100, ["ab", "a"])], at(4))
    assert cache.send(2100, [Marker(2100, ["ac", "a"])], at(8)).read == 2000


def test_a_prefix_below_the_models_least_size_is_never_cached():
    cache, marker = PromptCache("claude-haiku-4-5-20251001"), [Marker(4095, ["a"])]
    assert [cache.send(4095, marker, at(0)) for _ in range(2)] == [PromptTokens(4095)] * 2


@pytest.mark.parametrize(
    ("model", "least"),
    [
        ("claude-sonnet-4-6", 1024),
        ("claude-sonnet-5", 1024),
        ("claude-opus-5", 512),
        ("claude-opus-4-8", 1024),
        ("claude-opus-4-7", 2048),
        ("us.anthropic.claude-opus-4-5-20251101-v1:0", 4096),
        ("claude-fable-5-2", 512),
        ("claude-haiku-5-5", 512),
        ("a-model-of-our-own", 1024),
    ],
)
def test_each_model_has_its_least_cacheable_size(model, least):
    assert min_cacheable_tokens(model) == least
