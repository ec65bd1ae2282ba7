import json
import time

import pytest

from ctxadmin.gateway import faults, journal, spool
from ctxadmin.gateway.calls import Call
from ctxadmin.gateway.capacity import Capacity
from ctxadmin.gateway.keys import Key
from ctxadmin.gateway.labels import Labels
from ctxadmin.gateway.routes import Route
from tests.support.claude import message
from tests.support.gateway import MODEL


@pytest.fixture
def spooled(db, settings, tmp_path, monkeypatch):
    """A function that writes a call to an empty spool, as the relay does. It returns the call's journal."""
    settings.GATEWAY_DIR = tmp_path / "gateway"
    spool.create()
    monkeypatch.setattr(journal, "capacity", Capacity())
    faults.reported(faults.pending())

    def write(
        request="Hello",
        response=None,
        *,
        user="ann",
        route=Route.MESSAGE,
        ends=True,
        ago=0,
        reservation="",
        **labels,
    ):
        if isinstance(request, str):
            request = {"model": MODEL, "messages": [{"role": "user", "content": request}]}
        body = json.dumps(request).encode() if request else b""
        labelled = Labels(user, **{"app": "bot", **labels})
        call = Call(route, Key(1, "bot"), labelled, {}, body, request, started_at=time.time() - ago)
        written = journal.ResultsJournal() if route is Route.BATCH_RESULTS else journal.Journal()
        written.begin(
            call, model=MODEL, reservation=reservation, path="/v1/messages/batches/msgbatch_1/results"
        )
        is_stream = isinstance(response, list)
        written.answered(200, "text/event-stream" if is_stream else "application/json", "")
        for piece in response if is_stream else [json.dumps(response or message()).encode()]:
            written.received(piece)
        if ends:
            written.finish()
        return written

    return write
