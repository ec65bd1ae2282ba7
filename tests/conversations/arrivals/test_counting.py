from datetime import timedelta

import pytest
import time_machine
from django.db import OperationalError, connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from conversations.arrivals import kinds, reports
from conversations.arrivals.tally import tally
from conversations.arrivals.tasks import prune_arrivals
from conversations.formats.otlp.receipts import MAX_NAMES, Reason
from conversations.models import App, Arrival
from ctxadmin.models import ApiKey
from ctxkit import upserts
from tests.conftest import ApiClient
from tests.support.claude import message
from tests.support.people import signed_in_as
from tests.support.spans import export, model_span, span
from tests.support.stored import tables_holding

NAMED = {"user.id": "u", "session.id": "s"}


def call(**fields):
    request = {"messages": [{"role": "user", "content": "Hello"}]}
    return {
        "app": "shop",
        "user_id": "u",
        "session_id": "s",
        "request": request,
        "response": message(),
        **fields,
    }


def counts(app="shop"):
    tally.write()
    return {report.route: dict(+report.counts) for report in reports.of_app(app)}


def page(path="/apps/shop/"):
    tally.write()
    return signed_in_as("viewer").get(path).text


def test_calls_are_counted_by_what_they_lack(api):
    whole = call()
    lacking = [call(user_id="unknown"), call(user_id="unknown", session_id=""), call(request=None)]
    odd = [call(partial=True), call(tags=[f"tag{number}" for number in range(40)])]
    for each in (whole, whole, *lacking, *odd, call(app="other")):
        assert api.post("/calls", each).status_code == 200

    problems = {"no_user": 2, "no_session": 1, "no_messages": 1, "partial_usage": 1, "warned": 1}
    assert counts() == {"calls": {"arrived": 7, "calls": 6, "repeats": 1, **problems}}
    assert "2 calls name no user" in page()
    assert "with conversation(user_id, session_id):" in page()


def test_a_refused_call_counts_for_its_app_with_the_field_at_fault(api):
    assert api.post("/calls", call(user_id=None)).status_code == 422
    assert api.post("/calls", "{").status_code == 400
    assert ApiClient().post("/calls", call()).status_code == 401

    assert counts() == counts("") == {"calls": {"arrived": 1, "refused": 1}}
    assert "<code>user_id</code>" in page()
    assert "/apps/shop/" in page("/apps/")


def test_a_revoked_key_is_named_as_the_cause_on_either_route(api):
    ApiKey.objects.get().revoke()
    api.post("/calls", call())
    api.post("/v1/traces", export("shop", model_span()))
    assert counts() == {"calls": {"arrived": 1, "revoked_key": 1}, "traces": {"revoked_key": 1}}


def test_ordinary_spans_are_counted_and_are_no_warning(api):
    ordinary = [span({"http.request.method": "GET"}), span({"db.system": "postgresql"})]
    api.post("/v1/traces", export("shop", model_span(values=NAMED), *ordinary))
    assert counts() == {"traces": {"arrived": 3, "calls": 1, "ordinary": 2}}
    assert "All understood" in page()


def test_a_user_who_is_named_in_a_later_batch_ends_the_warning(api):
    parent = span(NAMED)
    api.post(
        "/v1/traces", export("shop", model_span(traceId=parent["traceId"], parentSpanId=parent["spanId"]))
    )
    assert "1 call names no user" in page()
    api.post("/v1/traces", export("shop", parent))
    assert "All understood" in page()


def test_an_unknown_span_leaves_some_attribute_names_and_no_content(api):
    personal = {"acme.prompt": "XQZVJ", "acme.XQZVJ@example.com": 1, "acme.card.4111111111111111": 1}
    strange = span({"acme.prompt_tokens": 5, **personal})
    api.post("/v1/traces", export("shop", strange))
    assert "<code>acme.prompt_tokens</code>" in page()
    assert tables_holding("XQZVJ") == tables_holding("41111") == set()

    for batch in "abc":
        api.post("/v1/traces", export("shop", span({f"{batch}{n}_input_tokens": 1 for n in range(100)})))
    assert counts() == {"traces": {"arrived": 4, "unknown_convention": 4}}
    assert max(len(row.names.split()) for row in Arrival.objects.all()) == MAX_NAMES


def test_an_app_that_keeps_usage_only_is_not_asked_for_messages(api):
    App.configure("shop", usage_only=True)
    api.post("/calls", call())
    api.post("/v1/traces", export("shop", model_span("", NAMED)))
    assert counts() == {"calls": {"arrived": 1, "calls": 1}, "traces": {"arrived": 1, "calls": 1}}


def test_names_are_kept_for_a_day_and_counts_for_twelve(api):
    api.post("/v1/traces", export("shop", model_span()))
    assert counts()
    with time_machine.travel(timezone.now() + timedelta(hours=25)):
        prune_arrivals()
        assert (counts(), set(Arrival.objects.values_list("names", flat=True))) == ({}, {""})
    with time_machine.travel(timezone.now() + timedelta(days=12)):
        prune_arrivals()
    assert not Arrival.objects.exists()


def test_a_call_runs_no_query_for_the_counts_the_setting_or_the_connect_page(api):
    App.configure("other", usage_only=True)
    api.post("/calls", call())
    with CaptureQueriesContext(connection) as queries:
        api.post("/calls", call())
    marks = ("conversations_arrival", '"conversations_app"', 'UPDATE "ctxadmin_apikey"')
    assert [each["sql"] for each in queries if any(mark in each["sql"] for mark in marks)] == []


def test_counts_outlast_a_failed_write(api, monkeypatch):
    def fail(rows):
        raise OperationalError

    api.post("/calls", call())
    with monkeypatch.context() as patch:
        patch.setattr(upserts, "run", fail)
        assert counts() == {}
    api.post("/calls", call())
    assert counts() == {"calls": {"arrived": 2, "calls": 2}}


@pytest.mark.parametrize("reason", Reason)
def test_every_reason_that_a_receipt_gives_has_advice(reason):
    assert kinds.FOR_TRACES[kinds.Kind(reason)].cure
