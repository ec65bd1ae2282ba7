"""How long the pages that explain the bill take at full size, against a tenth of the calls and users.

python -m tests.benchmarks.bill [--postgresql] [--calls 60000] [--users 300] [--days 30]
"""

import argparse
import copy
import random
import uuid
from datetime import timedelta
from functools import partial

from tests.benchmarks.costs import APPS, MODELS
from tests.benchmarks.sizes import compare

ERROR_RATE = 0.01
STREAMED = 0.5
CONVERSATION = uuid.UUID(int=1)
PAGES = {
    "Why spend changed": "/costs/change/",
    "The same for one app": "/costs/change/?app=shop",
    "Whose spend changed": "/costs/change/users/",
    "The same for one agent": "/costs/change/users/?app=shop&agent=main",
    "`GET /spend/change`": "/api/v1/spend/change?from={week_ago}",
    "Latency and errors": "/costs/performance/",
    "The same for one model": "/costs/performance/?model=claude-sonnet-4-6",
    "`GET /performance`": "/api/v1/performance",
    "Invoice": "/costs/invoice/",
    "`GET /reconciliation`": "/api/v1/reconciliation",
    "Costs, with the heat map": "/costs/",
    "Prices": "/costs/prices/",
    "A conversation's calls by cost": f"/costs/calls/?conversation={CONVERSATION}&sort=cost",
}


def priced_calls(chance):
    from django.utils import timezone

    from costs import ledger
    from costs.models import Charge
    from costs.pricing import PriceList

    for model in chance.choices(list(MODELS), list(MODELS.values()), k=500):
        usage = {
            "input_tokens": chance.randrange(20, 4000),
            "output_tokens": chance.randrange(20, 900),
            "cache_read_input_tokens": chance.randrange(20_000),
        }
        ledger.price(charge := Charge(model=model, usage=usage, created_at=timezone.now()), PriceList())
        yield charge


def seed(calls, users, days):
    """Times are log-normal and wide, so that ten times the calls fill many more buckets."""
    from django.db import connection
    from django.utils import timezone

    from costs import failures, ledger, totals
    from costs.invoice.billed import Bill, line_name
    from costs.models import FailedCall, InvoiceDay, UtcTotal

    chance = random.Random(0)
    samples = list(priced_calls(chance))
    for age in range(days):
        at = timezone.now() - timedelta(days=age)
        charges, failed = [], []
        for number in range(calls // days):
            user, charge = chance.randrange(users), copy.copy(chance.choice(samples))
            charge.key, charge.user_id, charge.app = f"{age}-{number}", f"user-{user}", APPS[user % len(APPS)]
            charge.created_at, charge.day = at, timezone.localdate(at)
            charge.conversation_id = CONVERSATION if number < 3 else None
            charge.latency_ms = 1 + round(chance.lognormvariate(7.7, 0.7))
            charge.first_token_ms = 1 + charge.latency_ms // 4 if chance.random() < STREAMED else None
            if chance.random() < ERROR_RATE:
                labels = {"key": charge.key, "app": charge.app, "model": charge.model, "created_at": at}
                failed.append(FailedCall(**labels, status=chance.choice([429, 500, 529])))
            else:
                charges.append(charge)
        with ledger.locked(*{charge.user_id for charge in charges}):
            ledger.insert(charges)
            failures.add(failed)
    totals.merge_shards()
    bill = Bill(InvoiceDay.Source.REPORT)
    for total in UtcTotal.objects.all():
        bill.add(total.day, line_name(total.model), round(total.cost_nanos * chance.choice([1, 1, 1.3])))
    bill.save()
    if connection.vendor == "postgresql":
        connection.cursor().execute("VACUUM ANALYZE")  # As autovacuum would have, over these weeks.


def prepare(options, client, divisor):
    from django.utils import timezone

    from costs.models import PerformanceTotal

    calls, users = options.calls // divisor, options.users // divisor
    seed(calls, users, options.days)
    print(f"{calls:,} calls of {users:,} users, {PerformanceTotal.objects.count():,} buckets.", flush=True)
    week_ago = timezone.localdate() - timedelta(days=6)
    return {name: partial(client.get, path.format(week_ago=week_ago)) for name, path in PAGES.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--calls", type=int, default=60_000)
    parser.add_argument("--users", type=int, default=300)
    parser.add_argument("--days", type=int, default=30)
    parser.add_argument("--postgresql", action="store_true", help="on DATABASE_URL's server, or else its own")
    options = parser.parse_args()
    compare(partial(prepare, options), options.postgresql)


if __name__ == "__main__":
    main()
