"""Each provider's real SDK calls a local server, and `record` reports what it took and gave."""

import base64
import json

import pytest

from conversations.formats.records import CallIn
from conversations.recording.digests import of_message
from ctxadmin_client import conversation
from tests.conversations.formats import bodies
from tests.conversations.formats.calls import cost
from tests.conversations.formats.test_providers import COSTS
from tests.conversations.formats.test_refusals import CASES
from tests.support.claude import Answer, message

SECRET = "not-a-real-credential"
PNG = base64.b64decode(bodies.PNG)


def chat(url):
    """Returns a function that calls the SDK, a first request, and how a bot makes the next one."""
    import openai

    def second(response):
        return bodies.chat_request(
            response.choices[0].message, {"role": "tool", "tool_call_id": "c1", "content": "ok"}
        )

    create = openai.OpenAI(base_url=url, api_key=SECRET, max_retries=0).chat.completions.create
    return create, bodies.chat_request() | {"extra_headers": {"x-key": SECRET}, "seed": openai.omit}, second


def responses(url):
    import openai

    def second(response):
        return bodies.responses_request(
            *response.output, {"type": "function_call_output", "call_id": "c1", "output": "ok"}
        )

    return (
        openai.OpenAI(base_url=url, api_key=SECRET, max_retries=0).responses.create,
        bodies.responses_request(),
        second,
    )


def gemini(url):
    from google import genai
    from google.genai import types

    client = genai.Client(vertexai=False, api_key=SECRET, http_options={"base_url": url})
    config = types.GenerateContentConfig(
        system_instruction="Be brief.",
        tools=[types.Tool(function_declarations=[{"name": "find", "parameters": bodies.SCHEMA}])],
        http_options={"headers": {"x-key": SECRET}},
    )
    first = {"model": "gemini-3.5-flash", "config": config}
    first["contents"] = ["Where is it?", types.Part.from_bytes(data=PNG, mime_type="image/png")]

    def second(response):
        result = types.Part.from_function_response(name="find", response={"result": "ok"})
        return first | {"contents": [*first["contents"], response.candidates[0].content, result]}

    return lambda **request: client.models.generate_content(**request), first, second


def converse(url):
    import boto3
    from botocore.config import Config

    session = boto3.Session(aws_access_key_id="test", aws_secret_access_key=SECRET, region_name="eu-west-1")
    client = session.client(
        "bedrock-runtime", endpoint_url=url, config=Config(retries={"total_max_attempts": 1})
    )

    def second(response):
        result = {
            "role": "user",
            "content": [{"toolResult": {"toolUseId": "c1", "content": [{"text": "ok"}]}}],
        }
        return bodies.converse_request(response["output"]["message"], result, png=PNG)

    return client.converse, bodies.converse_request(png=PNG), second


@pytest.fixture(autouse=True)
def _no_instance_metadata(monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")


@pytest.fixture(params=[chat, responses, gemini, converse])
def provider(request, model):
    return request.param.__name__, *request.param(model.url)


def answer(name):
    return Answer(getattr(bodies, f"{name}_response")(), headers={"x-amzn-RequestId": "aws-1"})


def test_an_sdks_objects_are_recorded_and_its_reply_is_known_again(
    provider, model, ctxadmin, recorded, collector
):
    name, create, request, next_request = provider
    model.answers.extend([answer(name), answer(name)])
    with conversation("ada", "s"):
        response = create(**request)
        ctxadmin.record(response, request=request, agent="router", latency_ms=40)
        request = next_request(response)
        ctxadmin.record(create(**request), request=request)

    first, second = map(CallIn.model_validate, recorded())
    asked, replied, answered = second.request.messages
    assert (first.user_id, first.session_id, first.agent, first.latency_ms) == ("ada", "s", "router", 40)
    assert (cost(first), first.warnings, bool(first.response.id)) == (COSTS[name], [], True)
    assert first.request.tools == [{"name": "find", "input_schema": bodies.SCHEMA}]
    assert (asked.content[1]["source"]["data"], answered.content[0]["type"]) == (bodies.PNG, "tool_result")
    assert of_message("assistant", first.response.content) == of_message(replied.role, replied.content)
    assert SECRET not in "".join(collector.received)


def test_a_call_that_loses_its_text_keeps_its_cost(provider, model, ctxadmin, recorded, collector):
    name, create, request, _ = provider
    model.answers.append(answer(name))
    collector.statuses.append(413)
    ctxadmin.record(create(**request), request=request)

    [call] = recorded()
    assert cost(CallIn.model_validate(call)) == COSTS[name]
    assert not any(text in json.dumps(call) for text in ("Let me look", "48213", "Use the tool"))


def test_an_sdks_exception_is_a_failed_call(provider, model, ctxadmin, recorded):
    name, create, request, _ = provider
    body = {
        "gemini": {"error": {"code": 400, "message": "Too long.", "status": "Invalid"}},
        "converse": {"message": "Too long."},
    }.get(name, {"error": {"message": "Too long.", "type": "Invalid", "param": None, "code": None}})
    model.answers.append(Answer(body, 400, {"x-amzn-ErrorType": "Invalid"}))
    with pytest.raises(Exception, match="Too long") as raised:
        create(**request)
    ctxadmin.record(request=request, error=raised.value)

    call = CallIn.model_validate(recorded()[0])
    assert dict(call.error) == {"status": 400, "type": "Invalid", "message": "Too long."}
    assert (len(call.request.messages), "provider" in call.details) == (1, True)


def test_geminis_snake_case_dump_reads_as_its_rest_body_does(model):
    create, request, _ = gemini(model.url)
    body = bodies.gemini_response()
    body["candidates"][0]["content"]["parts"].append(
        {"inlineData": {"mimeType": "image/png", "data": bodies.PNG}}
    )
    model.answers.append(Answer(body))
    dump = create(**request).model_dump(mode="json")

    rest, dumped = (CallIn.model_validate({"user_id": "u", "response": each}) for each in (body, dump))
    assert rest == dumped


def test_embeddings_are_sent_without_their_vectors(model, ctxadmin, recorded):
    import openai

    model.answers.append(Answer(bodies.embeddings_response()))
    embeddings = openai.OpenAI(base_url=model.url, api_key=SECRET, max_retries=0).embeddings
    ctxadmin.record(embeddings.create(model="text-embedding-3-small", input="Hi"), user_id="ada")

    [sent] = recorded()
    call = CallIn.model_validate(sent)
    assert (sent["response"]["data"], call.is_embedding, cost(call), call.warnings) == (
        [],
        True,
        "0.0001",
        [],
    )


def test_a_claude_call_that_loses_its_text_keeps_its_region_and_its_fallbacks(ctxadmin, recorded, collector):
    requested, response, dollars = CASES["regional fallback"]
    collector.statuses.append(413)
    ctxadmin.record(response, request={"model": requested})

    assert cost(CallIn.model_validate(recorded()[0])) == dollars


def test_what_is_no_response_is_counted_and_does_not_raise(ctxadmin, recorded):
    ctxadmin.record(iter([message()]))
    assert (recorded(), ctxadmin.dropped) == ([], {"it could not be read": 1})
