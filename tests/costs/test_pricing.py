from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
from genai_prices import extract_usage
from hypothesis import given, settings
from hypothesis import strategies as st

from costs.models import Price
from costs.pricing import PriceList, context_window
from costs.usage import Usage
from ctxkit.money import to_dollars, to_nanos
from tests.costs.conftest import NOW

# Anthropic's dollars for a million tokens of input, output and cache reads.
RATES = {
    "claude-fable-5-2": ("8", "40", "0.2"),
    "claude-mythos-5-2": ("8", "40", "0.2"),
    "claude-fable-5-1": ("10", "50", "0.25"),
    "claude-mythos-5-1": ("10", "50", "0.25"),
    "claude-fable-5": ("10", "50", "1"),
    "claude-mythos-5": ("10", "50", "1"),
    **{f"claude-opus-{version}": ("4", "20", "0.2") for version in ("5-6", "5-5")},
    **{f"claude-opus-{version}": ("5", "25", "0.5") for version in ("5", "4-8", "4-7", "4-6", "4-5")},
    "claude-sonnet-5-6": ("2", "10", "0.1"),
    "claude-sonnet-5-5": ("2", "10", "0.1"),
    "claude-sonnet-5": ("2", "10", "0.2"),
    "claude-sonnet-4-6": ("3", "15", "0.3"),
    "claude-haiku-5-5": ("0.1", "0.5", "0.01"),
    "claude-haiku-4-5": ("1", "5", "0.1"),
}
FAST = {"claude-fable-5-2", "claude-mythos-5-2", *(f"claude-opus-{v}" for v in ("4-8", "5", "5-5", "5-6"))}
SPELLINGS = {
    "{}": 1,
    "{}-20260101": 1,
    "{}@20260101": 1,
    "{}[1m]": 1,
    "anthropic/{}": 1,
    "vertex_ai/{}@default": 1,
    "global.anthropic.{}-20260101-v1:0": 1,
    "us.anthropic.{}": Decimal("1.1"),
    "bedrock/eu.anthropic.{}-v1": Decimal("1.1"),
    "arn:aws:bedrock:us-east-1:1:inference-profile/us.anthropic.{}-v1:0": Decimal("1.1"),
}
THOUSAND = {"input_tokens": 1000, "output_tokens": 1000}

count = st.integers(0, 60_000)
counts = st.builds(
    lambda input, output, read, short, long: {
        "input_tokens": input,
        "output_tokens": output,
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": short + long,
        "cache_creation": {"ephemeral_5m_input_tokens": short, "ephemeral_1h_input_tokens": long},
    },
    *[count] * 5,
)
models = st.sampled_from(sorted(RATES))


def dollars(model, usage=THOUSAND, at=NOW, own=()):
    nanos = PriceList(own).cost_of(model, usage, at)
    return None if nanos is None else to_dollars(nanos)


def own_price(model, input, output, starts_on=date(2026, 1, 1), **fields):
    return Price(
        model=model, starts_on=starts_on, input_nanos=to_nanos(input), output_nanos=to_nanos(output), **fields
    )


def from_the_table(model, usage, options):
    input, output, read = map(Decimal, RATES[model])
    short, long = usage["cache_creation"].values()
    cost = usage["output_tokens"] * output + usage["cache_read_input_tokens"] * read
    cost += (usage["input_tokens"] + short * Decimal("1.25") + long * 2) * input
    prompt = usage["input_tokens"] + usage["cache_read_input_tokens"] + short + long
    for factor, applies in [
        ("5", model == "claude-haiku-5-5" and prompt > 100_000),
        ("0.5", options["service_tier"] == "batch"),
        ("2", options["speed"] == "fast" and model in FAST),
        ("1.1", options["inference_geo"] == "us" and not model.endswith("-4-5")),
    ]:
        cost *= Decimal(factor) if applies else 1
    return cost / 10**6


@settings(max_examples=300)
@given(
    model=models,
    spelling=st.sampled_from(sorted(SPELLINGS)),
    reply=counts,
    compaction=st.none() | counts,
    advisor=st.none() | st.tuples(models, counts),
    searches=st.integers(0, 3),
    options=st.fixed_dictionaries(
        {
            "service_tier": st.sampled_from([None, "standard", "batch"]),
            "speed": st.sampled_from([None, "standard", "fast"]),
            "inference_geo": st.sampled_from([None, "global", "us"]),
        }
    ),
)
def test_any_combination_costs_what_the_price_table_says(
    model, spelling, reply, compaction, advisor, searches, options
):
    parts, iterations = [(model, reply)], [{"type": "message", **reply}]
    if compaction:
        parts.append((model, compaction))
        iterations.append({"type": "compaction", **compaction})
    if advisor:
        parts.append(advisor)
        iterations.append({"type": "advisor_message", "model": advisor[0], **advisor[1]})
    usage = reply | options | {"iterations": iterations, "server_tool_use": {"web_search_requests": searches}}
    right = SPELLINGS[spelling] * sum(from_the_table(*part, options) for part in parts) + searches / Decimal(
        100
    )
    assert abs(dollars(spelling.format(model), usage) - right) < Decimal("1e-8")


@given(
    st.sampled_from(
        ["claude-3-haiku-20240307", "claude-opus-4-20250514", "claude-sonnet-4-5", "claude-opus-4-6"]
    ),
    counts,
    st.sampled_from([0, 200_000]),
    st.sampled_from([NOW, datetime(2026, 3, 1, tzinfo=UTC)]),
)
def test_older_models_dates_and_tiers_agree_with_genai_prices(model, usage, extra, at):
    usage = usage | {"input_tokens": usage["input_tokens"] + extra}
    extracted = extract_usage({"model": model, "usage": usage}, provider_id="anthropic")
    assert dollars(model, usage, at) == extracted.calc_price(genai_request_timestamp=at).total_price


@pytest.mark.parametrize(
    ("model", "usage", "cost"),
    [
        ("claude-haiku-5-5", {"input_tokens": 100_000}, "0.01"),
        ("claude-haiku-5-5", {"input_tokens": 1, "cache_read_input_tokens": 100_000}, "0.0050005"),
        ("claude-haiku-4-5", {"input_tokens": 0, "cache_creation_input_tokens": 1000}, "0.00125"),
        (
            "claude-haiku-4-5",
            {
                "input_tokens": 0,
                "cache_creation_input_tokens": 1000,
                "cache_creation": {"ephemeral_5m_input_tokens": 0, "ephemeral_1h_input_tokens": 0},
            },
            "0.00125",
        ),
        ("claude-haiku-4-5", THOUSAND | {"cache_read_input_tokens": None, "server_tool_use": None}, "0.006"),
        ("anthropic/claude-haiku-4.5", THOUSAND, "0.006"),
        (" Claude-Haiku-4-5 ", THOUSAND, "0.006"),
        ("us.anthropic.claude-sonnet-4-20250514-v1:0", THOUSAND, "0.018"),  # Before the regional premium.
        ("claude-3-5-haiku-20241022", THOUSAND, "0.0048"),
    ],
)
def test_edges(model, usage, cost):
    assert dollars(model, usage) == Decimal(cost)


@pytest.mark.parametrize(
    ("at", "cost"),
    [
        ("2026-10-06T23:59:59+00:00", "0.2"),
        ("2026-10-07T00:00:00+00:00", "0.1"),
        ("2026-10-07T08:00:00+09:00", "0.2"),
        ("2026-10-06T17:00:00-07:00", "0.1"),
    ],
)
def test_a_list_price_changes_at_one_moment_however_the_time_is_written(at, cost):
    usage = {"input_tokens": 0, "cache_read_input_tokens": 10**6}
    assert dollars("claude-sonnet-5-5", usage, datetime.fromisoformat(at)) == Decimal(cost)


@pytest.mark.parametrize(
    "model", ["house-7", "", "claude", "claude-opus-4-10", "claude-sonnet-5-7", "claude-opus-9"]
)
def test_an_unknown_model_is_unpriced_and_so_is_a_call_that_it_advised(model):
    advised = THOUSAND | {"iterations": [{"type": "advisor_message", "model": model or "x", **THOUSAND}]}
    assert (dollars(model), dollars("claude-haiku-4-5", advised)) == (None, None)


def test_the_newest_own_price_in_force_comes_before_the_list_price(settings):
    settings.TIME_ZONE = "Asia/Tokyo"
    own = [
        own_price("claude-haiku-4-5", 2, 2, date(2026, 12, 2)),
        own_price("claude-haiku-4-5", 9, 9, date(2026, 12, 3), ends_on=date(2026, 12, 3)),
    ]
    evenings = [
        datetime(2026, 11, 30, 15, tzinfo=UTC),
        *(datetime(2026, 12, d, 15, tzinfo=UTC) for d in (1, 2, 3)),
    ]
    costs = [dollars("claude-haiku-4-5@20251001", at=at, own=own) for at in evenings]
    assert costs == [Decimal(cost) for cost in ("0.006", "0.004", "0.018", "0.004")]


def test_an_own_price_has_the_usual_cache_rates_a_long_prompt_tier_and_the_batch_discount():
    own = [own_price("house", 10, 20, long_prompt_tokens=2000)]
    usage = THOUSAND | {"cache_read_input_tokens": 1000, "service_tier": "batch"}
    assert dollars("house", usage, own=own) == Decimal("0.0155")
    assert dollars("house", usage | {"cache_creation_input_tokens": 1000}, own=own) == Decimal("0.0385")


def test_a_price_for_a_regional_id_gets_no_second_premium():
    regional = "us.anthropic.claude-haiku-4-5"
    assert dollars(regional, own=[own_price(regional, 5, 5)]) == Decimal("0.01")
    assert dollars(regional, own=[own_price("claude-haiku-4-5", 5, 5)]) == Decimal("0.011")


def test_what_caching_saved_is_net_of_the_writes():
    usage = Usage(input_tokens=0, cache_read_input_tokens=1000, cache_creation_input_tokens=4000)
    assert PriceList().bill("claude-haiku-4-5", usage, NOW).saved_nanos == 900_000 - 1_000_000


def test_context_windows():
    names = ["claude-haiku-4-5-20251001", "claude-sonnet-4-5[1m]", "claude-opus-5-6", "house"]
    assert [context_window(name) for name in names] == [200_000, 1_000_000, 1_000_000, None]
