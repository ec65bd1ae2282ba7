"""One call that comes by two routes is charged once, whichever comes first."""

from datetime import timedelta
from itertools import permutations

import pytest
import time_machine
from django.core.management import call_command
from django.utils import timezone

from conversations.models import App, Conversation, Upload
from costs.models import Charge
from tests.conversations.recording.bots import talk
from tests.conversations.transfer.files import import_path, jsonl
from tests.support.claude import message
from tests.support.people import signed_in_as
from tests.support.spans import attributes, export, model_span, span

MODEL, COST = "claude-sonnet-4-6", 6_000_000
USAGE = {"input_tokens": 1000, "output_tokens": 200}
RESPONSE_ID, REQUEST_ID = "msg_01XFDUDYJgAACzvnptvVoYEL", "req_011CSHoEeqs5C35K2UUqR7Fy"
WHOSE = {"user_id": "u", "session_id": "s", "app": "shop"}
LABELS = {"user.id": "u", "session.id": "s"}
ASKED, ANSWERED = talk("user: Hello", "assistant: Hello")
MAY_REPEAT = "may repeat a call"


class Routes:
    """Each method reports the same call."""

    def __init__(self, api, folder):
        self.api, self.path = api, folder / "calls.jsonl"

    def post(self, path, body):
        answer = self.api.post(path, body)
        assert answer.status_code < 300, answer.content
        return answer.json()

    def read(self, *records, options=()):
        self.path.write_text(jsonl(*records))
        outcome = import_path(self.path, *options)
        assert not outcome.failed, outcome.problems
        return outcome.report

    def chat(self, **reply):
        return {**WHOSE, "messages": [ASKED, {**ANSWERED, "model": MODEL, "usage": USAGE, **reply}]}

    def posted(self):
        self.post("/conversations", self.chat())

    def posted_with_its_id(self):
        self.post("/conversations", self.chat(charge_key=RESPONSE_ID))

    def appended(self):
        pk = self.post("/conversations", WHOSE)["id"]
        self.post(f"/conversations/{pk}/messages", {"messages": self.chat()["messages"]})

    def call(self, **fields):
        response = message(ANSWERED["content"], id=RESPONSE_ID)
        return {**WHOSE, "request": {"model": MODEL, "messages": [ASKED]}, "response": response, **fields}

    def live(self, **fields):
        self.post("/calls", self.call(**fields))

    def live_without_request(self):
        self.live(request=None)

    def live_without_session(self):
        self.live(session_id=None)

    def live_without_either(self):
        self.live(request=None, session_id=None)

    def traced(self):
        self.post(
            "/v1/traces", export("shop", model_span(values=LABELS | {"gen_ai.response.id": RESPONSE_ID}))
        )

    def traced_without_id(self):
        self.post("/v1/traces", export("shop", model_span(values=LABELS)))

    def traced_without_messages(self):
        self.post("/v1/traces", export("shop", model_span("", LABELS)))

    def claude_codes_log(self, *options, request_id=REQUEST_ID, **row):
        said = {"sessionId": "s", "timestamp": timezone.now().isoformat(), **row}
        reply = {"requestId": request_id, "message": message(ANSWERED["content"], id=RESPONSE_ID)}
        return self.read(
            {**said, "type": "user", "uuid": "a", "message": ASKED},
            {**said, "type": "assistant", "uuid": "b", "parentUuid": "a", **reply},
            options=["--user", "u", *options],
        )

    def claude_codes_sub_agent_log(self):
        return self.claude_codes_log(isSidechain=True, agentId="x")

    def claude_codes_span(self, user="u", request_id=REQUEST_ID):
        values = {"enduser.id": user, "session.id": "s", "model": MODEL, "request_id": request_id, **USAGE}
        self.post("/v1/traces", export("claude-code", span(values, name="claude_code.llm_request")))

    def claude_codes_record(self):
        values = {"enduser.id": "u", "session.id": "s", "model": MODEL, "request_id": REQUEST_ID, **USAGE}
        record = {"body": {"stringValue": "claude_code.api_request"}, "attributes": attributes(values)}
        self.post("/v1/logs", {"resourceLogs": [{"scopeLogs": [{"logRecords": [record]}]}]})

    def claude_codes_span_of_another_user(self):
        self.claude_codes_span("kim@example.com")


@pytest.fixture
def routes(api, tmp_path):
    return Routes(api, tmp_path)


@pytest.fixture(params=[False, True], ids=["with content", "usage only"])
def either_setting(request, db):
    for app in ("shop", "claude-code"):
        App.configure(app, usage_only=request.param)


def in_both_orders(ones, others):
    pairs = [pair for one in ones for other in others for pair in permutations((one, other))]
    return pytest.mark.parametrize(("first", "second"), pairs)


def costs():
    return list(Charge.objects.values_list("cost_nanos", flat=True))


@in_both_orders(
    ["claude_codes_log", "claude_codes_sub_agent_log"],
    ["claude_codes_span", "claude_codes_record", "claude_codes_span_of_another_user"],
)
def test_claude_codes_log_and_its_telemetry_share_the_request_id(routes, either_setting, first, second):
    reports = [getattr(routes, name)() for name in (first, second, first, second)]
    assert costs() == [COST]
    assert MAY_REPEAT not in str(reports)


WITH_ID = ["live", "live_without_request", "live_without_session", "live_without_either", "traced"]


@pytest.mark.parametrize("is_posted_first", [True, False], ids=["posted first", "live first"])
@pytest.mark.parametrize(
    ("posted", "live"),
    [
        *(("posted", live) for live in [*WITH_ID, "traced_without_id", "traced_without_messages"]),
        *(("appended", live) for live in ["live", "live_without_either"]),
        ("posted_with_its_id", "live_without_either"),
    ],
)
def test_a_message_and_its_live_call_make_one_charge(routes, either_setting, posted, live, is_posted_first):
    for name in (posted, live) if is_posted_first else (live, posted):
        getattr(routes, name)()
    assert costs() == [COST]
    assert sum(each.cost_nanos or 0 for each in Conversation.objects.all()) == COST

    with time_machine.travel(timezone.now() + timedelta(hours=1)):
        getattr(routes, posted.replace("appended", "posted"))()
    assert costs() == [COST]


def test_a_live_call_stands_for_one_message_only(routes, either_setting):
    routes.live()
    routes.posted()
    other = routes.chat(content="Anything else?")["messages"][1]
    routes.post(f"/conversations/{Conversation.objects.get().pk}/messages", {"messages": [other]})
    assert costs() == [COST] * 2


@pytest.mark.parametrize("difference", ["user", "tokens", "time"])
def test_another_call_takes_no_messages_charge(routes, either_setting, difference):
    routes.posted()
    other = {
        "user": {"user_id": "v"},
        "tokens": {"response": message(input_tokens=999)},
        "time": {"created_at": (timezone.now() + timedelta(minutes=11)).isoformat()},
    }
    routes.live(request=None, session_id=None, **other[difference])
    assert len(costs()) == 2


def test_undoing_an_imported_call_leaves_the_posted_message_its_charge(routes, either_setting):
    routes.posted()
    routes.read(routes.call(request=None, session_id=None))
    assert costs() == [COST]
    call_command("undo_import", Upload.objects.get().pk, "--yes")
    assert costs() == [COST]


@pytest.mark.parametrize("options", [(), ("--dry-run",)], ids=["import", "dry run"])
def test_an_import_says_when_its_charges_are_like_others_and_share_no_id(routes, options):
    routes.claude_codes_span("kim@example.com")
    report = routes.claude_codes_log(*options, request_id=None)
    assert "Charges added: 1." in report
    assert MAY_REPEAT in report


def test_a_dry_run_knows_a_traced_call_of_another_user(routes):
    routes.claude_codes_span("kim@example.com")
    assert "Charges added: 0." in routes.claude_codes_log("--dry-run")


def test_two_response_ids_are_two_calls_and_no_cause_for_a_warning(routes):
    routes.live(user_id="v", response=message())
    assert MAY_REPEAT not in routes.claude_codes_log()
    assert len(costs()) == 2


@pytest.mark.parametrize("log", ["claude_codes_log", "claude_codes_sub_agent_log"])
def test_an_import_says_when_its_calls_stay_charged_to_another_user(routes, log):
    routes.claude_codes_span("kim@example.com")
    assert "under another user" in getattr(routes, log)()
    assert Charge.objects.get().user_id == "kim@example.com"


def test_the_apps_page_shows_live_calls_that_are_alike_and_share_no_id(routes):
    operator = signed_in_as("operator")
    routes.live()
    routes.live(response=message())
    assert "charged twice." not in operator.get("/apps/shop/").text
    routes.traced_without_messages()
    page = operator.get("/apps/shop/").text
    assert "1 call may have been charged twice." in page
    assert Charge.objects.latest("pk").get_absolute_url() in page
