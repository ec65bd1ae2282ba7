"""Each provider's calls are priced rightly, or not at all."""

from datetime import date

import pytest
from genai_prices import extract_usage
from hypothesis import given
from hypothesis import strategies as st

from costs.models import Price
from costs.pricing import PriceList, Unpriced
from costs.usage import Usage
from ctxkit.money import exact_or_none, to_nanos
from tests.conversations.formats import bodies
from tests.conversations.formats.calls import WHEN, cost, read

USAGE = {"prompt_tokens": 100_000, "completion_tokens": 100_000}


def own_price(model, input, output):
    return Price(
        model=model, starts_on=date(2026, 1, 1), input_nanos=to_nanos(input), output_nanos=to_nanos(output)
    )


def library_cost(response, provider, flavor="default", **context):
    usage = extract_usage(response, provider_id=provider, api_flavor=flavor)
    price = usage.calc_price(genai_request_timestamp=WHEN, price_context=context or None)
    return exact_or_none(to_nanos(price.total_price))


def missing(call):
    with pytest.raises(Unpriced) as raised:
        PriceList().bill(call.billed_model, Usage.read(call.billed_usage), WHEN)
    return raised.value.model


@pytest.mark.parametrize(
    ("model", "dollars"),
    [
        ("gpt-4o-2024-08-06", "1.25"),
        ("gpt-4o-2024-05-13", "2"),
        ("openai/gpt-4o-mini", "0.075"),
        ("azure/gpt-4o-mini-2024-07-18", "0.075"),
        ("ft:gpt-4o-mini-2024-07-18:shop:tone:a1", "0.15"),
        ("models/gemini-3.5-flash", "1.05"),
        ("projects/p/locations/l/publishers/google/models/gemini-3.5-flash", "1.05"),
        ("amazon.nova-pro-v1:0", "0.4"),
        ("arn:aws:bedrock:us-east-1:1:inference-profile/us.amazon.nova-pro-v1:0", "0.4"),
        ("global.amazon.nova-2-lite-v1:0", "0.28"),
        ("bedrock/us.amazon.nova-2-lite-v1:0", "0.308"),
        ("us.meta.llama3-3-70b-instruct-v1:0", "0.144"),
        ("arn:aws:bedrock:us-east-1:1:application-inference-profile/a1b2c3", None),
        ("ollama/deepseek-chat", None),
        ("gemini-3.7-flash-lite", None),
        ("gpt-4o-search-preview", None),  # Its fee for each call is not listed.
    ],
)
def test_a_model_is_priced_under_each_of_its_spellings(model, dollars):
    assert cost(read(bodies.chat_response(model=model, usage=USAGE))) == dollars


tokens = st.integers(0, 150_000).map(lambda count: count // 100 * 100)


@given(
    st.sampled_from(["gpt-5", "gpt-5.4", "gpt-5.6-sol"]),
    st.sampled_from(["default", "flex", "priority"]),
    *[tokens] * 4,
)
def test_openai_tiers_and_long_prompts_agree_with_genai_prices(model, tier, fresh, cached, written, output):
    details = {"cached_tokens": cached, "cache_write_tokens": written}
    usage = {
        "input_tokens": fresh + cached + written,
        "input_tokens_details": details,
        "output_tokens": output,
    }
    response = bodies.responses_response(model=model, service_tier=tier, usage=usage)

    assert cost(read(response)) == library_cost(response, "openai", "responses", service_tier=tier)


@given(st.sampled_from(["gemini-3-flash-preview", "gemini-3.1-pro-preview"]), *[tokens] * 6)
def test_gemini_audio_and_long_prompts_agree_with_genai_prices(
    model, text, audio, cached, image, tools, thoughts
):
    def by_modality(**counts):
        return [{"modality": name, "tokenCount": count} for name, count in counts.items()]

    counts = {
        "promptTokenCount": text + audio + cached + image,
        "promptTokensDetails": by_modality(TEXT=text, AUDIO=audio + cached, IMAGE=image),
        "cachedContentTokenCount": cached,
        "cacheTokensDetails": by_modality(AUDIO=cached),
        "toolUsePromptTokenCount": tools,
        "thoughtsTokenCount": thoughts,
    }
    response = bodies.gemini_response(counts, modelVersion=model)

    assert cost(read(response)) == library_cost(response, "google")


@pytest.mark.parametrize("whole", [bodies.chat_response(), bodies.responses_response()])
def test_a_response_cut_down_to_its_usage_keeps_its_tier(whole):
    assert cost(read({"model": "gpt-5", "service_tier": "flex", "usage": whole["usage"]})) == "0.0012875"


def spoken(model):
    details = {f"{side}_tokens_details": {"audio_tokens": 50_000} for side in ("prompt", "completion")}
    return read(bodies.chat_response(model=model, usage=USAGE | details))


def test_audio_and_drawn_images_have_their_own_rates():
    drawn = {
        "candidatesTokenCount": 1300,
        "candidatesTokensDetails": [{"modality": "IMAGE", "tokenCount": 1290}],
    }
    drawing = bodies.gemini_response(
        drawn | {"cachedContentTokenCount": 0}, modelVersion="gemini-2.5-flash-image"
    )

    assert cost(spoken("gpt-audio")) == "5.425"
    assert cost(read(drawing)) == library_cost(drawing, "google") == "0.0394"


def test_searches_are_charged_at_their_providers_rates():
    searches = [
        {"type": "web_search_call", "action": {"type": kind}} for kind in ("search", "open_page", "search")
    ]
    grounded = {"groundingMetadata": {"webSearchQueries": ["lamps", "shades"]}}

    assert cost(read(bodies.responses_response(*searches, {"type": "file_search_call"}))) == "0.025075"
    assert cost(read(bodies.gemini_response(candidate=grounded))) == "0.03049"
    assert (
        cost(read(bodies.gemini_response(candidate=grounded, modelVersion="gemini-2.5-flash"))) == "0.035638"
    )


def long_lived_write():
    details = {"cache_write_tokens": 500, "cache_write_tokens_details": {"ttl_12h_tokens": 500}}
    usage = {"input_tokens": 1000, "output_tokens": 0, "input_tokens_details": details}
    return bodies.responses_response(model="gpt-6.2-sol", usage=usage)


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (spoken("gpt-4o-audio-preview"), "gpt-4o-audio-preview (audio)"),
        (read(bodies.chat_response(model="gpt-4o", service_tier="flex")), "gpt-4o (flex)"),
        (read(bodies.chat_response(model="gpt-5", service_tier="scale")), "gpt-5 (scale)"),
        (read(bodies.gemini_response({"trafficType": "ON_DEMAND_FLEX"})), "gemini-3.5-flash (flex)"),
        (read(long_lived_write()), "gpt-6.2-sol (12-hour cache)"),
        (
            read(bodies.responses_response({"type": "image_generation_call", "result": "AAAA"})),
            "image generation",
        ),
        (
            read(bodies.converse_response(serviceTier={"type": "reserved"}), bodies.converse_request()),
            "eu.anthropic.claude-sonnet-4-6 (reserved)",
        ),
    ],
)
def test_a_rate_that_is_not_listed_leaves_the_call_unpriced_until_an_operator_adds_it(call, name):
    assert missing(call) == name
    assert cost(call, [own_price(name, 1, 2)]) is not None


def test_an_operators_price_covers_dated_names_but_not_other_tiers():
    prices = [own_price("gpt-5", 1, 1)]

    assert cost(read(bodies.chat_response(usage=USAGE)), prices) == "0.2"
    assert cost(read(bodies.chat_response(usage=USAGE, service_tier="priority")), prices) == "2.25"


def test_usage_that_names_no_model_is_unpriced():
    usage = {"input_tokens": 5, "service_tier": "batch", "server_tool_use": {"web_search_requests": 1}}
    assert PriceList([own_price("gpt-5", 1, 1)]).cost_of("", usage, WHEN) is None
