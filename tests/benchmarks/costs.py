"""How long the budget check and the cost pages take at full size, against a tenth of it.

python -m tests.benchmarks.costs [--postgresql] [--charges 2000000] [--users 10000] [--days 90] [--skewed]
"""

import argparse
import random
import uuid
from datetime import timedelta
from functools import partial

from tests.benchmarks.sizes import compare

MODELS = {"claude-sonnet-4-6": 70, "claude-haiku-4-5-20251001": 25, "claude-opus-4-8": 5}
APPS = ["shop", "support", "staging"]
OWN_CALLS = 0.05
PAGES = {
    "Budget check": "/api/v1/users/user-7/budget?app=support",
    "`GET /spend`, all time": "/api/v1/spend",
    "Overview": "/",
    "Costs, 30 days": "/costs/",
    "Costs, 30 days, one model": "/costs/?model=claude-sonnet-4-6",
    "Whose spend changed": "/costs/change/users/",
    "User ranking, 30 days": "/costs/users/",
    "One user, 30 days": "/costs/users/user-7/",
    "Calls, 30 days": "/costs/calls/",
    "Budgets": "/costs/budgets/",
    "Prices": "/costs/prices/",
    "Admin: charges": "/admin/costs/charge/",
    "Admin: daily spend": "/admin/costs/dailyspend/",
}


def priced_calls(chance):
    """A few hundred calls that the ledger has priced, as the columns that every copy of one shares."""
    from django.db import connection
    from django.utils import timezone

    from costs import ledger
    from costs.models import Charge
    from costs.pricing import PriceList

    own = {"id", "key", "user_id", "app", "conversation_id", "created_at", "day"}
    fields = [field for field in Charge._meta.fields if field.name not in own]
    calls = []
    for model in chance.choices(list(MODELS), list(MODELS.values()), k=500):
        usage = {
            "input_tokens": chance.randrange(20, 4000),
            "output_tokens": chance.randrange(20, 900),
            "cache_read_input_tokens": chance.randrange(20_000),
        }
        purpose = "summary" if chance.random() < OWN_CALLS else "chat"
        charge = Charge(model=model, usage=usage, purpose=purpose, created_at=timezone.now())
        ledger.price(charge, PriceList())
        calls.append([field.get_db_prep_save(getattr(charge, field.name), connection) for field in fields])
    return [field.name for field in fields], calls


def seed(charges, users, days, skewed=False):
    """Calls that fall evenly on all users are the hardest case. Skewed, the nth user makes 1/n as many."""
    from django.db import connection, transaction
    from django.utils import timezone

    from costs import limits, rebuilding
    from costs.models import Budget, Charge
    from tests.benchmarks.scale_data import insert

    chance, now = random.Random(0), timezone.now()
    shared, calls = priced_calls(chance)
    columns = ["key", "user_id", "app", "conversation_id", "created_at", "day", *shared]
    weights = [1 / (1 + user) for user in range(users)] if skewed else None
    for age in reversed(range(days)):
        moment = now - timedelta(days=age)
        at, day = connection.ops.adapt_datetimefield_value(moment), str(timezone.localdate(moment))
        rows = []
        for number, user in enumerate(chance.choices(range(users), weights, k=charges // days)):
            whose = f"user-{user}", APPS[user % len(APPS)], uuid.UUID(int=user * days + age).hex
            rows.append((f"msg_{day}_{number}", *whose, at, day, *chance.choice(calls)))
        with transaction.atomic():
            insert(Charge, [dict(zip(columns, row, strict=True)) for row in rows])
    for day in rebuilding.days():
        rebuilding.rebuild(day)
    limits.exclude_apps(["staging"])
    limits.save(Budget(scope="default", daily_nanos=150 * 10**6, monthly_nanos=2 * 10**9))
    limits.save(Budget(scope="installation", monthly_nanos=10**15))
    if connection.vendor == "postgresql":
        connection.cursor().execute("VACUUM ANALYZE")  # As autovacuum would have, over these months.


def prepare(options, client, divisor):
    from costs.models import DailySpend

    def record():
        response = {"id": uuid.uuid4().hex, "model": "claude-sonnet-4-6", "usage": {"input_tokens": 100}}
        return client.post("/api/v1/calls", {"user_id": "user-7", "response": response}, "application/json")

    charges = options.charges // divisor
    seed(charges, options.users // divisor, options.days, options.skewed)
    print(f"{charges:,} charges, {DailySpend.objects.count():,} users' daily totals.", flush=True)
    return {name: partial(client.get, path) for name, path in PAGES.items()} | {"Record a call": record}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--charges", type=int, default=2_000_000)
    parser.add_argument("--users", type=int, default=10_000)
    parser.add_argument("--days", type=int, default=90)
    parser.add_argument("--skewed", action="store_true", help="a few users make most calls, by Zipf's law")
    parser.add_argument("--postgresql", action="store_true", help="on DATABASE_URL's server, or else its own")
    options = parser.parse_args()
    compare(partial(prepare, options), options.postgresql)


if __name__ == "__main__":
    main()
