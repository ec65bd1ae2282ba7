"""Sends calls through `POST /calls`, and compares each cost with a reference.

python -m tests.benchmarks.prices FILE...

A line holds `model`, `usage`, `created_at` and the right `cost_usd`. Or it holds a recorded `request` and
`response`, and then the reference is genai-prices by itself.
"""

import argparse
import json
import os
import tempfile
from decimal import Decimal
from pathlib import Path

import django
from django.core.management import call_command
from genai_prices import extract_usage

from tests.benchmarks.sizes import signed_in_client

TOLERANCE = Decimal("1e-8")


def call_and_reference(line):
    if "response" in line:
        reference = extract_usage(line["response"], provider_id="anthropic").calc_price().total_price
        return {"request": line["request"], "response": line["response"]}, reference
    response = {"model": line["model"], "usage": line["usage"]}
    return {"response": response, "created_at": line["created_at"]}, line["cost_usd"]


def agree(cost, reference):
    if cost is None or reference is None:
        return cost is reference
    return abs(Decimal(cost) - Decimal(reference)) <= TOLERANCE


def run(client, path):
    lines, priced, agreed = path.read_bytes().splitlines(), 0, 0
    for number, line in enumerate(lines, 1):
        call, reference = call_and_reference(json.loads(line))
        cost = client.post("/api/v1/calls", {"user_id": "u", **call}, "application/json").json()["cost_usd"]
        priced += cost is not None
        if agree(cost, reference):
            agreed += 1
        else:
            passes = [each["type"] for each in call["response"]["usage"].get("iterations") or []]
            print(f"  Line {number}: {cost}, against {reference}. Iterations: {passes}")
    print(f"{path.name}: {len(lines)} calls, {priced} priced, {agreed} as in the reference.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs="+", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(
            DJANGO_SETTINGS_MODULE="ctxadmin.settings", CTXADMIN_DATA_DIR=folder, DATABASE_URL=""
        )
        django.setup()
        from conversations.arrivals.tally import tally

        call_command("migrate", verbosity=0)
        client = signed_in_client()
        for path in options.files:
            run(client, path)
        tally.write()  # Or it would be written at exit, when the folder has gone.


if __name__ == "__main__":
    main()
