import json

import pytest

from conversations.context import text_of
from conversations.formats.records import CallIn
from conversations.models import Conversation, Exchange
from conversations.recording.calls import record_calls
from costs.models import Charge
from tests.conversations.formats.exports.support import (
    ONE_CALL,
    SONNET,
    USAGE,
    as_csv,
    fixture,
    labels,
    load,
    spend,
    zipped,
)
from tests.conversations.transfer.files import jsonl, transcripts

pytestmark = pytest.mark.django_db

ASKED = [{"role": "user", "content": "Is it dimmable?"}]
RESPONSE = {"id": "msg_1", "type": "message", "model": SONNET, "content": "Yes.", "usage": USAGE}
TRACE = {
    "id": "t1",
    "timestamp": "2026-11-03T10:00:00.000Z",
    "bookmarked": False,
    "userId": "u",
    "sessionId": "s",
    "tags": ["tenant:acme"],
    "input": {"question": "Is it dimmable?"},
    "output": "Yes.",
}
GENERATION = {
    "id": "g1",
    "traceId": "t1",
    "type": "GENERATION",
    "startTime": "2026-11-03T10:00:00.000Z",
    "endTime": "2026-11-03T10:00:01.500Z",
    "model": SONNET,
    "input": ASKED,
    "output": {"role": "assistant", "content": "Yes."},
    "usageDetails": {"input": 100, "output": 50, "input_cache_read": 2000, "input_cache_creation": 400},
}
BLOB = {
    "id": "g1",
    "trace_id": "t1",
    "type": "GENERATION",
    "start_time": "2026-11-03 10:00:00.000000",
    "end_time": "2026-11-03 10:00:01.500000",
    "provided_model_name": SONNET,
    "input": json.dumps(ASKED),
    "output": "Yes.",
    "usage_details": GENERATION["usageDetails"],
    "user_id": "u",
    "session_id": "s",
    "tags": ["tenant:acme"],
}
HELICONE = {
    "response_id": "r1",
    "request_created_at": "2026-11-03 10:00:00.000",
    "response_status": 200,
    "request_user_id": "u",
    "request_properties": {"Helicone-Session-Id": "s", "tenant": "acme"},
    "request_body": {"model": SONNET, "messages": ASKED},
    "response_body": RESPONSE,
    "model": SONNET,
    "delay_ms": 1500,
    "prompt_tokens": "100",
    "completion_tokens": "50",
    "prompt_cache_read_tokens": 2000,
    "prompt_cache_write_tokens": 400,
    "cache_reference_id": "00000000-0000-0000-0000-000000000000",
}
SPEND_LOG = {
    "request_id": "chatcmpl-1",
    "call_type": "acompletion",
    "startTime": "2026-11-03T10:00:00Z",
    "endTime": "2026-11-03T10:00:01.5Z",
    "model": f"anthropic/{SONNET}",
    "custom_llm_provider": "anthropic",
    "prompt_tokens": 2500,
    "completion_tokens": 50,
    "user": "key-owner",
    "end_user": "u",
    "session_id": "s",
    "cache_hit": "False",
    "request_tags": ["tenant:acme", "User-Agent: curl"],
    "metadata": {
        "additional_usage_values": {"cache_read_input_tokens": 2000, "cache_creation_input_tokens": 400}
    },
    "messages": {},
    "proxy_server_request": {"model": "alias", "messages": ASKED},
    "response": {"id": "chatcmpl-1", "choices": [{"message": {"role": "assistant", "content": "Yes."}}]},
}
RUN = {
    "id": "r1",
    "run_type": "llm",
    "session_id": "the-project",
    "start_time": "2026-11-03T10:00:00",
    "end_time": "2026-11-03T10:00:01.5",
    "inputs": {"messages": ASKED},
    "outputs": {"choices": [{"message": {"role": "assistant", "content": "Yes."}}]},
    "extra": {"metadata": {"user_id": "u", "thread_id": "s", "tenant": "acme", "ls_model_name": SONNET}},
    "prompt_tokens": 2500,
    "completion_tokens": 50,
    "prompt_token_details": {"cache_read": 2000, "cache_creation": 400},
}
ONE_CALL_EXPORTS = {
    "langfuse trace": {**TRACE, "observations": [GENERATION]},
    "langfuse download": {"trace": TRACE, "observations": [GENERATION]},
    "langfuse trace in a wrapper": {"exported_at": "today", "trace": {**TRACE, "observations": [GENERATION]}},
    "langfuse pages": "".join(json.dumps({"data": [r], "meta": {}}, indent=1) for r in (GENERATION, TRACE)),
    "langfuse tables": zipped({"observations.csv": as_csv([GENERATION]), "traces.csv": as_csv([TRACE])}),
    "langfuse blob": jsonl(BLOB),
    "langfuse from opentelemetry": [
        BLOB
        | {"input": [{"role": "user", "parts": [{"type": "text", "content": "Is it dimmable?"}]}]}
        | {"output": [{"role": "assistant", "parts": [{"type": "text", "content": "Yes."}]}]}
    ],
    "langfuse blob csv": as_csv([BLOB]),
    "langfuse quoted csv": as_csv([{name: json.dumps(value) for name, value in BLOB.items()}]),
    "helicone": [HELICONE],
    "helicone without status": [{k: value for k, value in HELICONE.items() if k != "response_status"}],
    "helicone without usage": [{**HELICONE, "response_body": {**RESPONSE, "usage": None}}],
    "litellm spend logs": [SPEND_LOG],
    "litellm spend logs csv": as_csv([SPEND_LOG]),
    "langsmith": {"runs": [RUN]},
    "langsmith csv": as_csv([RUN]),
    "langsmith csv from pandas": as_csv([{name: str(value) for name, value in RUN.items()}]),
    "langsmith csv with words": as_csv([{k.replace("_", " ").title(): value for k, value in RUN.items()}]),
    "litellm csv in upper case": as_csv([{name.upper(): value for name, value in SPEND_LOG.items()}]),
    "langfuse chain with usage": [{**BLOB, "type": "CHAIN"}],
}


def texts():
    return [text_of(message.body) for message in Conversation.objects.get().messages.current()]


@pytest.mark.parametrize("name", ONE_CALL_EXPORTS)
def test_a_call_has_one_cost_and_its_labels_whichever_tool_exported_it(name):
    for _ in range(2):
        assert load(ONE_CALL_EXPORTS[name]) == ""

    assert spend() == (1, ONE_CALL)
    assert labels() == {("u", "", ("tenant", "acme"))}
    assert (list(transcripts()), texts()) == (["s"], ["Is it dimmable?", "Yes."])
    call = Exchange.objects.get()
    assert (call.created_at.isoformat(), call.latency_ms) == ("2026-11-03T10:00:00+00:00", 1500)


def test_litellms_own_logging_payloads_make_one_conversation():
    assert load(fixture("litellm-logging.jsonl")) == ""

    assert spend() == (4, 4 * ONE_CALL)
    assert labels() == {("u-litellm", "", ("tenant", "acme"))}
    assert len(transcripts()["s-litellm"]) == 8
    assert "1Z999AA10123456784" in texts()[2]


@pytest.mark.parametrize("name", ["langsmith-langchain.jsonl", "langsmith-anthropic.jsonl"])
def test_runs_that_langsmiths_sdk_wrote_give_their_calls_in_any_order(name):
    assert load(b"\n".join(reversed(fixture(name).splitlines()))) == ""

    assert spend() == (2, 2 * ONE_CALL)
    assert labels() == {("u", "shop", ("tenant", "acme"))}
    assert [type(body) for body in transcripts()["s"]][1:3] == [list, list]
    assert (len(texts()), texts()[2:]) == (4, ["shipped", "It has shipped."])
    conversation = Conversation.objects.get()
    assert (conversation.system_prompt, len(conversation.tools)) == ("You are a sample shop's bot.", 1)
    assert all(key.startswith("msg_") for key in Charge.objects.values_list("key", flat=True))


@pytest.mark.parametrize(
    "export",
    [
        [HELICONE],
        [{**BLOB, "output": json.dumps(RESPONSE)}],
        [{**RUN, "outputs": RESPONSE}],
        [{**BLOB, "metadata": {"attributes": {"gen_ai.response.id": "msg_1"}}}],
    ],
    ids=["helicone", "langfuse", "langsmith", "langfuse from opentelemetry"],
)
def test_a_call_that_was_recorded_live_is_a_repeat(export):
    record_calls([CallIn.model_validate({"user_id": "u", "response": RESPONSE})])

    load(export)

    assert spend() == (1, ONE_CALL)


@pytest.mark.parametrize(
    "details",
    [
        {"input": 100, "output": 50, "cache_read_input_tokens": 2000, "cache_creation_input_tokens": 400},
        {"input": 100, "output": 20, "output_reasoning": 30, "input_cached_tokens": 2000}
        | {"input_ephemeral_5m_input_tokens": 400, "total": 2550},
        {"input": 0, "output": 50, "total": 2550, "input_cache_read": 2000, "input_cache_creation": 400}
        | {"input_ephemeral_5m_input_tokens": 400},
        {"input": 2500, "output": 50, "total": 2550, "input_cache_read": 2000, "input_cache_creation": 400},
        {"input": 100, "output": 50, "cache_read_input_tokens": 2000, "cache_creation_input_tokens": 400}
        | {"cache_creation_ephemeral_5m_input_tokens": 400},
    ],
)
def test_langfuses_tokens_are_counted_once_under_each_of_their_names(details):
    assert load([{**BLOB, "usage_details": details}]) == ""
    assert spend() == (1, ONE_CALL)


def test_a_count_that_is_missing_makes_the_charge_partial():
    load([{**BLOB, "usage_details": {"input": None, "output": 50}}])

    assert Charge.objects.get().is_partial


def test_a_langfuse_usage_type_that_is_not_known_is_reported():
    assert "'images' is not known" in load(
        [{**BLOB, "usage_details": {"input": 1, "output": 1, "images": 2}}]
    )


def test_a_parent_that_sums_its_children_is_no_call_and_gives_them_its_labels():
    parent = {**BLOB, "id": "sum", "usage_details": {"input": 5000, "output": 100}}
    child = {**GENERATION, "parentObservationId": "sum"}

    load([child, {**child, "id": "g2"}, parent])

    assert spend() == (2, 2 * ONE_CALL)
    assert labels() == {("u", "", ("tenant", "acme"))}


def test_a_parents_counts_are_used_where_its_child_has_none():
    load([{**GENERATION, "parentObservationId": "outer", "usageDetails": {}}, {**BLOB, "id": "outer"}])

    assert spend() == (1, ONE_CALL)


def test_langfuse_traces_alone_give_the_transcript_and_say_that_the_cost_is_missing():
    later = {**TRACE, "id": "t2", "timestamp": "2026-11-03T10:05:00Z", "input": "Green?", "output": "No."}

    assert "zip them with the observations" in load([later, TRACE])
    assert transcripts() == {"s": ["Is it dimmable?", "Yes.", "Green?", "No."]}


def test_a_call_that_names_no_user_keeps_its_charge():
    assert "recorded for the user 'unknown'" in load([GENERATION])
    load([{**GENERATION, "id": "g2"}], user="given")

    assert {user for user, _ in labels()} == {"unknown", "given"}


def test_a_call_with_no_counts_is_refused_and_never_free():
    assert "no token counts" in load([{**BLOB, "usage_details": {"input": 0, "output": 0}}], refused=1)
    assert spend() == (0, 0)


@pytest.mark.parametrize("sent", ['[{"role": "user", "content": "cut', [{"role": "narrator"}], None])
def test_a_call_whose_messages_cannot_be_read_keeps_its_charge_and_says_so(sent):
    report = load([{**BLOB, "input": sent}])

    assert "without its messages" in report or "only their charge" in report
    assert spend() == (1, ONE_CALL)


@pytest.mark.parametrize(
    "export",
    [
        {**BLOB, "level": "ERROR", "status_message": "Overloaded", "usage_details": {}, "output": ""},
        {**RUN, "error": "Overloaded\nTraceback", "outputs": None, "prompt_tokens": 0},
        {**HELICONE, "response_status": 529, "response_body": {"error": {"message": "Overloaded"}}},
        {**SPEND_LOG, "status": "failure", "error_str": "Overloaded", "response": {}}
        | {"prompt_tokens": 0, "completion_tokens": 0},
    ],
)
def test_a_failed_call_is_recorded_once_with_no_charge(export):
    load([export])
    load([export])

    assert (Exchange.objects.get().error["message"], spend()) == ("Overloaded", (0, 0))


@pytest.mark.parametrize(
    ("first", "change"),
    [
        (HELICONE, {"response_id": "r2", "cache_reference_id": "r1"}),
        (SPEND_LOG, {"request_id": "2", "cache_hit": "True"}),
    ],
)
def test_an_answer_from_a_gateways_cache_costs_nothing(first, change):
    assert "own cache" in load([{**first, **change}, first])
    assert spend() == (2, ONE_CALL)


def test_helicones_csv_is_read_with_a_warning_that_it_lacks_cached_tokens():
    row = {name: value for name, value in HELICONE.items() if "cache" not in name and name != "response_body"}
    doubled = {k: json.dumps(v).replace('"', '""') if isinstance(v, dict) else v for k, v in row.items()}

    assert "no counts of cached tokens" in load(as_csv([doubled]))
    assert transcripts() == {"s": ["Is it dimmable?"]}


def test_litellms_made_up_trace_id_is_no_session():
    load([{**SPEND_LOG, "session_id": "2ba48dd3-c2cd-42bb-b5b9-a2fa26e150d5"}])

    assert list(transcripts()) == [None]


def test_messages_that_litellm_redacted_make_no_transcript():
    hidden = [{"role": "user", "content": "redacted-by-litellm"}]

    assert "redacted" in load([{**SPEND_LOG, "messages": hidden}])
    assert (transcripts(), spend()) == ({}, (1, ONE_CALL))


def test_an_embeddings_call_is_charged_and_its_text_is_not_kept():
    call = {"call_type": "aembedding", "model": "text-embedding-3-small", "custom_llm_provider": "openai"}
    counts = {"prompt_tokens": 1000, "completion_tokens": 0, "metadata": {}, "response": {}}

    load([{**SPEND_LOG, **call, **counts}])

    assert (Charge.objects.get().cost_nanos, texts()) == (20_000, [])


def nested(*kinds):
    """Observations, each inside the one before. The outermost and the innermost have the same counts."""
    steps = [
        {"id": f"o{n}", "parentObservationId": f"o{n - 1}", "type": kind} for n, kind in enumerate(kinds)
    ]
    bare = {name: GENERATION[name] for name in ("traceId", "startTime")}
    return [GENERATION | steps[0], *(bare | step for step in steps[1:-1]), GENERATION | steps[-1]]


@pytest.mark.parametrize(
    ("between", "calls"), [(["SPAN"], 1), (["GENERATION", "SPAN", "CHAIN"], 1), (["SPAN", "TOOL"], 2)]
)
def test_a_step_far_above_a_call_repeats_its_counts_unless_a_tool_is_between(between, calls):
    load([TRACE, *nested("GENERATION", *between, "GENERATION")])

    assert spend() == (calls, calls * ONE_CALL)


def test_a_call_takes_its_labels_from_a_run_far_above_it():
    chain = {"run_type": "chain", "trace_id": "c0", "start_time": RUN["start_time"]}
    chains = [chain | {"id": f"c{n}", "parent_run_id": f"c{n - 1}"} for n in (1, 2)]
    call = RUN | {"trace_id": "c0", "parent_run_id": "c2", "extra": {"metadata": {"ls_model_name": SONNET}}}

    load([chain | {"id": "c0", "extra": RUN["extra"]}, *chains, call])

    assert (labels(), list(transcripts())) == ({("u", "", ("tenant", "acme"))}, ["s"])


def test_a_download_whose_observations_have_no_messages_takes_them_from_its_trace():
    said = {"input": json.dumps("Is it dimmable?"), "output": json.dumps('Yes.\nPress "dim".')}
    observations = [GENERATION | {"input": None, "output": None}]
    for _ in range(2):
        load({"trace": TRACE | said | {"observations": observations}, "observations": observations})

    assert (texts(), spend()) == (["Is it dimmable?", 'Yes.\nPress "dim".'], (1, ONE_CALL))
    assert Conversation.objects.get().model == SONNET


def test_langsmiths_counts_and_model_may_be_only_in_a_runs_output():
    counts = {
        "prompt_tokens": 2100,
        "completion_tokens": 50,
        "prompt_tokens_details": {"cached_tokens": 2000},
    }
    outputs = {
        "generations": [[{"text": "Yes."}]],
        "llm_output": {"token_usage": counts, "model_name": SONNET},
    }

    load([{name: RUN[name] for name in ("id", "run_type", "start_time", "inputs")} | {"outputs": outputs}])

    assert Charge.objects.get().cost_nanos == 100 * 3000 + 2000 * 300 + 50 * 15_000


@pytest.mark.parametrize("is_one_file", [True, False])
@pytest.mark.parametrize("first_input", [ASKED, None])
def test_a_later_trace_with_no_messages_continues_its_session(is_one_file, first_input):
    first = TRACE | {"observations": [GENERATION | {"input": first_input}]}
    at = "2026-11-03T10:02:00Z"
    call = GENERATION | {"id": "g2", "traceId": "t2", "startTime": at, "endTime": at, "input": None}
    later = TRACE | {"id": "t2", "timestamp": at, "input": "In red?", "output": "No.", "observations": [call]}

    for export in 2 * ([[first, later]] if is_one_file else [[first], [later]]):
        load(export)

    assert (texts(), spend()) == (["Is it dimmable?", "Yes.", "In red?", "No."], (2, 2 * ONE_CALL))


def test_a_download_with_no_messages_does_not_repeat_those_of_a_fuller_export():
    load([TRACE, GENERATION])
    load([TRACE, GENERATION | {"input": None, "output": None}])

    assert (texts(), spend()) == (["Is it dimmable?", "Yes."], (1, ONE_CALL))
