"""Regional ids, refusals and fallbacks cost the same by every route, and again when they are repriced."""

import json

import pytest

from conversations.claude import ask
from costs import ledger
from costs.models import Charge, Purpose
from costs.pricing import PriceList
from ctxkit.money import exact_or_none
from tests.conversations.formats import bodies
from tests.conversations.formats.calls import cost, read
from tests.conversations.recording.otlp.test_receiving import export, span
from tests.support.chats import saved_chat
from tests.support.claude import Answer, message

FABLE, OPUS, SONNET = "claude-fable-5", "claude-opus-4-8", "claude-sonnet-4-6"
HELLO = [{"role": "user", "content": "Hi"}]


def refusal(category, output=0):
    details = {"type": "refusal", "category": category}
    content = [{"type": "text", "text": "First,"}] if output else []
    return message(
        model=FABLE, content=content, output_tokens=output, stop_reason="refusal", stop_details=details
    )


def iteration(model, output, kind="message"):
    return {"type": kind, "model": model, "input_tokens": 1000, "output_tokens": output}


def fallback(*declined, last=None, tool_loop=0):
    """Each declined attempt is a model, a category and its output tokens. Opus makes the last attempt."""
    response = last or message(
        model=OPUS, input_tokens=1000 * (1 + tool_loop), output_tokens=200 * (1 + tool_loop)
    )
    blocks = [
        {
            "type": "fallback",
            "from": {"model": model},
            "to": {"model": OPUS},
            "trigger": {"category": category},
        }
        for model, category, _ in declined
    ]
    iterations = [iteration(model, output) for model, _, output in declined]
    iterations += [iteration(OPUS, 200)] * tool_loop + [
        iteration(OPUS, 0 if last else 200, "fallback_message")
    ]
    usage = response["usage"] | {"iterations": iterations}
    return response | {"model": OPUS, "content": blocks + response["content"], "usage": usage}


CASES = {
    "regional": (f"eu.anthropic.{SONNET}", message(model=SONNET), "0.0066"),
    "free refusal": (FABLE, refusal("cyber"), "0"),
    "refusal with no category": (FABLE, refusal(None), "0"),
    "billed refusal": (FABLE, refusal("bio"), "0.01"),
    "regional billed refusal": (f"us.anthropic.{FABLE}", refusal("frontier_llm"), "0.011"),
    "refusal after output": (FABLE, refusal("cyber", output=20), "0.011"),
    "fallback after a free refusal": (FABLE, fallback((FABLE, "cyber", 0)), "0.01"),
    "fallback after a billed refusal": (FABLE, fallback((FABLE, "bio", 0)), "0.02"),
    "fallback after output": (FABLE, fallback((FABLE, "cyber", 20)), "0.021"),
    "two fallbacks": (FABLE, fallback((FABLE, "cyber", 0), (SONNET, "reasoning_extraction", 0)), "0.013"),
    "fallback with a tool loop": (FABLE, fallback((FABLE, "bio", 0), tool_loop=2), "0.04"),
    "fallback that also refuses": (FABLE, fallback((FABLE, "bio", 0), last=refusal("cyber")), "0.01"),
    "regional fallback": (f"eu.anthropic.{FABLE}", fallback((FABLE, "bio", 0)), "0.022"),
}


def by_post(api, claude, model, response):
    api.post("/calls", {"user_id": "u", "request": {"model": model, "messages": HELLO}, "response": response})


def by_span(api, claude, model, response):
    attributes = {"openinference.span.kind": "LLM", "output.value": json.dumps(response)}
    attributes["input.value"] = json.dumps({"model": model, "messages": HELLO})
    api.post("/v1/traces", export(span(attributes)))


def by_import(api, claude, model, response):
    api.post("/conversations", {"user_id": "u", "model": model, "messages": [*HELLO, response]})


def by_own_call(api, claude, model, response):
    claude.answers.append(Answer(response))
    ask(saved_chat("Hi"), Purpose.SUMMARY, model=model, max_tokens=9, messages=HELLO)


def by_assistant(api, claude, model, response):
    claude.answers.append(Answer(response))
    api.post(f"/conversations/{saved_chat(model=model).pk}/chat", {"message": "Hi"})


@pytest.mark.parametrize("route", [by_post, by_span, by_import, by_own_call, by_assistant])
def test_each_case_costs_the_same_by_every_route(api, claude, route):
    costs = {}
    for name, (model, response, _) in CASES.items():
        known = list(Charge.objects.values_list("pk", flat=True))
        route(api, claude, model, response | {"id": name})
        charge = Charge.objects.exclude(pk__in=known).get()
        recorded = charge.cost_nanos
        ledger.price(charge, PriceList())
        costs[name] = {exact_or_none(recorded), exact_or_none(charge.cost_nanos)}

    assert costs == {name: {dollars} for name, (_, _, dollars) in CASES.items()}


@pytest.mark.parametrize(("category", "dollars"), [("cyber", "0"), ("bio", "0.011")])
def test_the_sdks_own_span_tells_the_region_and_the_refusals_category(api, category, dollars):
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": f"eu.anthropic.{FABLE}",
        "gen_ai.response.model": FABLE,
        "gen_ai.usage.input_tokens": 1000,
        "gen_ai.usage.output_tokens": 0,
        "anthropic.message.stop_reason": "refusal",
        "anthropic.message.stop_details.category": category,
    }
    api.post("/v1/traces", export(span(attributes)))

    assert exact_or_none(Charge.objects.get().cost_nanos) == dollars


def test_another_providers_refusal_is_billed():
    filtered = [{"finish_reason": "content_filter", "message": {"content": None}}]
    response = bodies.chat_response(choices=filtered, usage={"prompt_tokens": 1000, "completion_tokens": 0})
    assert cost(read(response)) == "0.00125"
