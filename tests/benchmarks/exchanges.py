"""Send recorded calls through `POST /calls` and `POST /v1/traces`, and check what is read back.

python -m tests.benchmarks.exchanges exchanges.jsonl [--postgresql]
A line holds `request`, `response` and `source.path`.
"""

import argparse
import json
import sys
import tempfile
from collections import Counter
from contextlib import nullcontext
from decimal import Decimal
from pathlib import Path

from tests.support.postgres import scratch_database
from tests.support.server import Installation


def as_span(number, recorded):
    attributes = {
        "openinference.span.kind": "LLM",
        "user.id": f"traced-{number}",
        "input.value": json.dumps(recorded["request"]),
        "output.value": json.dumps({**recorded["response"], "id": f"traced-{number}"}),
    }
    span = {"attributes": [{"key": key, "value": {"stringValue": text}} for key, text in attributes.items()]}
    return {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}


def checks(api, number, recorded):
    """The calls of one recording share a user and name no session, so they must find each other."""
    request = recorded["request"]
    response = {**recorded["response"], "id": f"posted-{number}"}
    call = {"user_id": recorded["source"]["path"][-255:], "request": request, "response": response}
    answer = api.post("/api/v1/calls", json=call).raise_for_status().json()
    path = f"/api/v1/conversations/{answer['conversation_id']}/exchanges"
    newest = max(api.get(path).json()["items"], key=lambda exchange: exchange["id"])
    sent = api.get(f"{path}/{newest['id']}/request").json()
    traced = api.post("/v1/traces", json=as_span(number, recorded)).raise_for_status().json()
    spend = api.get("/api/v1/spend", params={"user_id": f"traced-{number}"}).json()
    return {
        "Priced": answer["cost_usd"] is not None,
        "Known as a repeat when sent again": api.post("/api/v1/calls", json=call).json()["duplicate"],
        "Request read back exactly": sent == request,
        "Same cost as a span": not traced and Decimal(spend["total_usd"]) == Decimal(answer["cost_usd"] or 0),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("exchanges", type=Path)
    parser.add_argument("--postgresql", action="store_true", help="on DATABASE_URL's server, or else its own")
    options = parser.parse_args()
    calls, passed = [json.loads(line) for line in options.exchanges.read_bytes().splitlines()], Counter()
    database = scratch_database() if options.postgresql else nullcontext("")
    with (
        tempfile.TemporaryDirectory() as folder,
        database as url,
        Installation(folder, DATABASE_URL=url) as site,
    ):
        for number, recorded in enumerate(calls, 1):
            results = checks(site.api, number, recorded)
            passed.update({name: int(held) for name, held in results.items()})
            if failed := [name for name, held in results.items() if not held]:
                print(f"Line {number} fails: {'; '.join(failed)}")
    for name, count in passed.items():
        print(f"{name}: {count} of {len(calls)}")
    sys.exit(any(count < len(calls) for count in passed.values()))


if __name__ == "__main__":
    main()
