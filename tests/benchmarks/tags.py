"""How long filtering and grouping take when a tag's key has very many values, against a tenth as many.

python -m tests.benchmarks.tags [--postgresql] [--values 100000]

Each value of `customer` has one user, one conversation and one call, on one of 30 days.
`tenant` has 20 values.
"""

import argparse
import random
import uuid
from datetime import timedelta
from functools import partial

from tests.benchmarks.sizes import compare

DAYS = 30
PAGES = {
    "`GET /spend`, one customer": "/api/v1/spend?tag=customer:c7",
    "`GET /spend`, 100 groups": "/api/v1/spend?group_by=tag:customer&limit=100",
    "`GET /spend`, every group": "/api/v1/spend?group_by=tag:customer",
    "`GET /spend`, by tenant": "/api/v1/spend?group_by=tag:tenant",
    "`GET /spend`, a tenant's customers": "/api/v1/spend?tag=tenant:t7&group_by=tag:customer&limit=100",
    "Costs, no tag": "/costs/",
    "Costs, one customer": "/costs/?tag=customer:c7",
    "Costs, one tenant": "/costs/?tag=tenant:t7",
    "Spend by customer": "/costs/groups/?group_by=tag:customer",
    "Calls of one customer": "/costs/calls/?tag=customer:c7",
    "Calls of one tenant": "/costs/calls/?tag=tenant:t7",
    "Conversations of one customer": "/conversations/?tag=customer:c7",
    "Conversations of one tenant": "/conversations/?tag=tenant:t7",
    "Conversations by customer": "/conversations/groups/?key=customer",
}


def database_bytes():
    from django.db import connection

    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            cursor.execute("VACUUM ANALYZE")  # As autovacuum would have, over this month.
            cursor.execute("SELECT pg_database_size(current_database())")
        else:
            cursor.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
        return cursor.fetchone()[0]


def seed(values):
    from django.db import transaction
    from django.utils import timezone

    from conversations.models import Conversation, ConversationTag
    from costs import ledger
    from costs.models import Charge
    from costs.pricing import PriceList
    from ctxkit import bulk

    chance, now, prices = random.Random(0), timezone.now(), PriceList()
    for start in range(0, values, 2000):
        charges = [
            Charge(
                key=f"msg_{number}",
                user_id=f"user-{number}",
                model="claude-sonnet-4-6",
                conversation_id=uuid.UUID(int=chance.getrandbits(128)),
                created_at=now - timedelta(days=DAYS - 1 - number * DAYS // values),
                usage={"input_tokens": chance.randrange(20, 4000), "output_tokens": 100},
                tags={"customer": f"c{number}", "tenant": f"t{number % 20}", "feature": chance.choice("abc")},
            )
            for number in range(start, min(start + 2000, values))
        ]
        for charge in charges:
            ledger.price(charge, prices)
        with transaction.atomic():
            ledger.insert(charges)
            bulk.insert(
                [
                    Conversation(
                        id=charge.conversation_id,
                        user_id=charge.user_id,
                        last_updated=charge.created_at,
                        cost_nanos=charge.cost_nanos,
                    )
                    for charge in charges
                ]
            )
            ConversationTag.objects.add((charge.conversation_id, charge.tags) for charge in charges)


def prepare(options, client, divisor):
    values, empty = options.values // divisor, database_bytes()
    seed(values)
    each = (database_bytes() - empty) / values
    print(
        f"{values:,} values: {each:,.0f} bytes for a charge, its conversation, 3 tags and totals.", flush=True
    )
    return {name: partial(client.get, path) for name, path in PAGES.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--values", type=int, default=100_000)
    parser.add_argument("--postgresql", action="store_true", help="on DATABASE_URL's server, or else its own")
    options = parser.parse_args()
    compare(partial(prepare, options), options.postgresql, repeats=5)


if __name__ == "__main__":
    main()
