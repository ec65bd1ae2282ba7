"""From the spool to the database, in the test's own process."""

import json
from datetime import timedelta
from io import StringIO

import pytest
import time_machine
from django.core.management import call_command
from django.db import InternalError, OperationalError
from django.utils import timezone

from conversations.models import App, Conversation, Exchange, Message
from costs.models import Charge
from ctxadmin import tasks
from ctxadmin.gateway import faults, journal, recorder, recording, spool, status
from ctxadmin.gateway.entries import pack_fields
from ctxadmin.gateway.errors import Refusal
from ctxadmin.gateway.faults import Fault
from ctxadmin.gateway.routes import Route
from ctxadmin.models import BatchRequest
from ctxadmin.privacy import erasure, retention
from tests.support.claude import message
from tests.support.gateway import MODEL
from tests.support.upstream import events

WHOLE = 6_000_000


def charges():
    recorder.record_waiting()
    return sorted(Charge.objects.values_list("user_id", "cost_nanos"))


def erase(user_id):
    return erasure.erase(user_id, actor="tests", how="tests")


def new_batch(spooled, users, **options):
    asked = {"model": MODEL, "messages": [{"role": "user", "content": "Classify this."}]}
    requests = [
        {"custom_id": f"r{n}", "params": asked | {"metadata": {"user_id": user}}}
        for n, user in enumerate(users)
    ]
    spooled(
        {"requests": requests}, {"id": "msgbatch_1"}, route=Route.NEW_BATCH, **{"user": "unknown", **options}
    )


def read_results(spooled, results, user="reader"):
    lines = (json.dumps({"custom_id": f"r{n}", "result": each}) for n, each in enumerate(results))
    body = "\n".join(lines).encode()
    spooled(
        {}, [body[at : at + 700] for at in range(0, len(body), 700)], route=Route.BATCH_RESULTS, user=user
    )


def succeeded(**fields):
    return {"type": "succeeded", "message": message(**fields)}


def test_an_entry_that_outlives_its_commit_is_charged_once(spooled):
    spooled()
    spooled("Fails", [b'data: {"type": "error", "error": {"type": "overloaded_error"}}\n\n'])
    saved = {path: path.read_bytes() for path in spool.paths(spool.READY)}
    for _ in range(2):
        assert charges() == [("ann", WHOLE)]
        assert (Exchange.objects.count(), spool.has_entries()) == (2, False)
        for path, content in saved.items():
            path.write_bytes(content)


def test_an_entry_with_a_field_from_another_version_is_charged(spooled):
    spooled()
    [path] = spool.paths(spool.READY)
    path.write_bytes(path.read_bytes() + pack_fields(new_field=1))
    assert charges() == [("ann", WHOLE)]


def test_a_call_in_flight_is_left_alone(spooled):
    written = spooled(ends=False)
    spool.recover()
    assert charges() == []
    written.finish()
    assert charges() == [("ann", WHOLE)]


def test_an_entry_cut_short_anywhere_is_charged_for_what_it_holds(spooled):
    spooled(response=events(message()))
    [path] = spool.paths(spool.READY)
    whole, found = path.read_bytes(), []
    for length in [*range(400, len(whole), 97), len(whole)]:
        path.write_bytes(whole[:length])
        recorder.record_waiting()
        found.append(tuple(Charge.objects.values_list("cost_nanos", "is_partial")))
    assert list(dict.fromkeys(found)) == [(), ((3_015_000, True),), ((WHOLE, False),)]
    assert faults.pending() == {Fault.COST_UNKNOWN: 1}
    assert spool.paths(spool.BAD) == []


def test_bad_entries_hold_up_no_other_and_can_be_tried_again_or_discarded(spooled, admin_client):
    spooled(user="before")
    spooled(response=message(input_tokens=-5), user="odd")
    (spool.folder(spool.READY) / "0-garbage").write_bytes(b"garbage")
    (spool.folder(spool.READY) / "1-empty").touch()
    spooled(user="after")

    assert charges() == [("after", WHOLE), ("before", WHOLE)]
    status.report(spool.Gauge().measure())
    for page in ("/status/", "/"):
        assert "The gateway could not record 3 calls" in admin_client.get(page).text

    odd = spool.paths(spool.BAD, "odd")[0]
    odd.write_bytes(odd.read_bytes().replace(b'"input_tokens": -5', b'"input_tokens":  0'))
    call_command("spool", "--record", stdout=(said := StringIO()))
    assert "Waiting: 0. Set aside: 2." in said.getvalue()
    assert ("odd", 3_000_000) in charges()
    call_command("spool", "--discard", stdout=said)
    assert spool.paths(spool.BAD) == []


@pytest.mark.parametrize("error", [OperationalError("lock timeout"), InternalError("read-only transaction")])
def test_an_entry_that_the_database_turns_away_waits_and_holds_up_no_other(spooled, monkeypatch, error):
    def busy_for_ann(calls, **options):
        if any(call.user_id == "ann" for call in calls):
            raise error
        return record_calls(calls, **options)

    record_calls = recording.record_calls
    monkeypatch.setattr(
        recorder, "close_old_connections", lambda: None
    )  # It would end the test's transaction.
    monkeypatch.setattr(recorder, "RETRY_SECONDS", 0)
    spooled(user="ann")
    spooled(user="bob")
    with monkeypatch.context() as patch:
        patch.setattr(recording, "record_calls", busy_for_ann)
        assert charges() == [("bob", WHOLE)]
    assert charges() == [("ann", WHOLE), ("bob", WHOLE)]


def nested(depth):
    return {"a": nested(depth - 1)} if depth else 1


@pytest.mark.parametrize(
    ("request_", "response"),
    [
        ({"model": MODEL, "messages": [{"role": "narrator", "content": 5}]}, {}),
        ({"model": MODEL, "messages": [], "deep": nested(150)}, {}),
        ("A NUL \x00 and half an emoji \ud83d", {"text": "\x00 \ud83d"}),
        ("Hello", {"content": [{"type": "tool_use", "id": "t", "name": "n", "input": nested(150)}]}),
        ("Hello", {"content": [5]}),
    ],
)
def test_odd_text_never_costs_a_call_its_charge(spooled, request_, response):
    spooled(request_, message(**response))
    assert charges() == [("ann", WHOLE)]


def test_the_token_of_an_mcp_server_is_not_stored(spooled):
    server = {"type": "url", "name": "crm", "authorization_token": "private"}
    spooled({"model": MODEL, "messages": [{"role": "user", "content": "Hi"}], "mcp_servers": [server]})
    recorder.record_waiting()
    assert Exchange.objects.get().request()["mcp_servers"] == [{"type": "url", "name": "crm"}]


def test_a_filling_spool_gives_up_text_before_it_gives_up_charges(spooled, settings):
    settings.GATEWAY_SPOOL_BYTES, settings.GATEWAY_REFUSES_ON_FAILURE = 200_000, True
    accepted = 0
    with pytest.raises(Refusal, match="spool is full"):  # noqa: PT012
        for accepted in range(100):
            spooled(f"{accepted} " + "word " * 6000, session_id=str(accepted))

    assert spool.Gauge().measure().size <= 200_000
    assert charges() == [("ann", WHOLE)] * accepted
    assert Message.objects.filter(role="user").count() == 4
    assert faults.pending() == {Fault.TEXT_LEFT_OUT: accepted - 4, Fault.REFUSED: 1}


def test_a_spool_that_cannot_be_written_lets_the_call_through_and_says_so(spooled, admin_client):
    spool.folder(spool.OPEN).rmdir()
    for _ in range(2):
        spooled()
        status.report()
    assert "2 calls through the gateway went out unrecorded" in admin_client.get("/status/").text


def test_the_status_page_tells_a_backlog_from_a_gateway_that_stopped(spooled, admin_client):
    assert "Gateway spool" not in admin_client.get("/status/").text
    spooled()
    gauge = spool.Gauge()
    status.report(gauge.measure())
    assert status.spools()[0][1] == []
    with time_machine.travel(timezone.now() + timedelta(minutes=2)):
        assert "A gateway stopped with 1 call in its spool" in admin_client.get("/status/").text
        status.report(gauge.measure())
        assert "The gateway is 1 call behind in recording" in admin_client.get("/status/").text


def test_erasure_empties_the_spool_and_keeps_the_spend(spooled):
    spooled("My secret", tags={"email": "ann@example.com"})
    spooled("My secret", message(input_tokens=-5))
    spooled(user="bob")

    assert erase("ann").gateway_requests == 2

    [left] = [path for state in spool.STATES for path in spool.paths(state)]
    assert left in spool.paths(spool.READY, "bob")
    assert [(user[:7], cost) for user, cost in charges()] == [("bob", WHOLE), ("erased-", WHOLE)]
    assert list(Conversation.objects.values_list("user_id", flat=True)) == ["bob"]
    assert not any(Charge.objects.values_list("tags", flat=True))


def test_a_call_that_ends_after_its_user_is_erased_does_not_bring_them_back(spooled):
    in_flight = spooled("My secret", session_id="s", ends=False)
    erase("ann")
    in_flight.finish()
    assert [user[:7] for user, _ in charges()] == ["erased-"]
    assert not Conversation.objects.exists()

    spooled("I am back")
    assert ("ann", WHOLE) in charges()


def test_an_erasure_on_another_machine_during_a_recording_is_run_again(
    spooled, monkeypatch, settings, run_jobs
):
    def erased_meanwhile(calls, **options):
        if calls:
            settings.GATEWAY_DIR, ours = settings.GATEWAY_DIR / "elsewhere", settings.GATEWAY_DIR
            erase("ann")
            settings.GATEWAY_DIR = ours
        return record_calls(calls, **options)

    spooled()
    recorder.record_waiting()
    record_calls = recording.record_calls
    monkeypatch.setattr(recording, "record_calls", erased_meanwhile)
    spooled("My secret")
    recorder.record_waiting()
    run_jobs()
    assert [user[:7] for user, _ in charges()] == ["erased-"] * 2
    assert not Conversation.objects.exists()


def test_a_large_batch_is_charged_once_at_half_price_with_its_transcripts(spooled, monkeypatch):
    monkeypatch.setattr(journal, "RESULTS_BYTES", 2000)
    users = [f"user-{n:02}" for n in range(20)]
    results = [*(succeeded() for _ in users[1:]), {"type": "expired"}]
    new_batch(spooled, users)
    for _ in range(2):
        read_results(spooled, results)
        assert len(spool.paths(spool.READY)) > 2
        assert charges() == [(user, WHOLE / 2) for user in users[:-1]]
        assert (Exchange.objects.count(), Message.objects.filter(role="assistant").count()) == (20, 19)
    assert "user-" not in str(list(BatchRequest.objects.values()))


def test_a_batch_made_elsewhere_is_charged_to_its_first_reader_despite_a_bad_result(spooled):
    results = [succeeded(), succeeded(input_tokens=-5), succeeded()]
    read_results(spooled, results)
    read_results(spooled, results, user="second")
    assert charges() == [("reader", WHOLE / 2)] * 2
    assert len(spool.paths(spool.BAD)) == 2


@pytest.mark.parametrize("is_stored_first", [True, False])
def test_erasure_reaches_a_batch_whose_results_are_unread(spooled, is_stored_first):
    spooled()
    recorder.record_waiting()
    new_batch(spooled, ["ann", "ann", "bob"], tags={"plan": "gold"})
    if is_stored_first:
        recorder.record_waiting()
    erase("ann")
    recorder.record_waiting()
    assert str(list(BatchRequest.objects.values())).count("Classify") == 1
    assert not BatchRequest.objects.filter(user_id="ann").exists()

    read_results(spooled, [succeeded(), {"type": "canceled"}, succeeded()])
    assert [user[:7] for user, _ in charges()] == ["bob", "erased-", "erased-"]
    assert list(Conversation.objects.values_list("user_id", flat=True)) == ["bob"]


def test_a_batchs_text_obeys_usage_only_and_retention_and_its_rows_expire(spooled):
    App.configure("quiet", usage_only=True)
    new_batch(spooled, ["ann"], app="quiet")
    new_batch(spooled, ["ann", "ann"], ago=5 * 86_400)
    recorder.record_waiting()
    assert [bool(row.params) for row in BatchRequest.objects.order_by("custom_id")] == [False, True]
    retention.apply(2)
    assert [row.params for row in BatchRequest.objects.all()] == [None, None]
    with time_machine.travel(timezone.now() + timedelta(days=27)):
        tasks.expire_gateway_rows()
    assert BatchRequest.objects.count() == 1
