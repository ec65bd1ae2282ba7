"""Made-up conversations by the hundred thousand, written straight to the tables."""

import json
import random
import uuid
from collections import defaultdict
from contextlib import contextmanager
from datetime import timedelta
from itertools import accumulate

from django.db import connection, transaction
from django.utils import timezone

from conversations.models import Conversation, Exchange, Message, SearchEntry
from conversations.search.folding import searchable
from costs.models import Charge

LENGTH = 20
MODELS = ["claude-sonnet-4-6"] * 7 + ["claude-haiku-4-5"] * 2 + ["claude-opus-4-8"]
COMMON_WORDS = "the you to your and is for a of it that with can order have please this on was will".split()  # noqa: SIM905
# Each is said in the three oldest conversations, where reading down the list would find it last.
RARE = {"English": "ZK7Q4W", "Chinese": "麒麟"}
# Each is said in a fixed share of the conversations, so its matches grow with the data.
SHARES = {"quokka": 0.001, "marzipan": 0.01, "obsidian": 0.03, "hyacinth": 0.06, "refund": 0.5, "订单": 0.1}


def zipf(chance, items):
    """A function that draws k items, the first ones far more often, as words are used."""
    weights = list(accumulate(1 / rank for rank in range(2, len(items) + 2)))
    return lambda k: chance.choices(items, cum_weights=weights, k=k)


class Traffic:
    """One in ten conversations is Chinese, and one in ten was recorded live, with charges and calls."""

    def __init__(self):
        self.chance = chance = random.Random(7)
        onsets = [*"tsrnlcdmphbfgwvkj", "st", "th", "pr", "ch", "tr", "sh", "pl"]
        syllable = zipf(chance, [a + b + c for c in ["", *"nrstl"] for a in onsets for b in "eaiou"])
        word = zipf(chance, COMMON_WORDS + ["".join(syllable(chance.randint(1, 3))) for _ in range(20_000)])
        character = zipf(chance, [chr(code) for code in chance.sample(range(0x4E00, 0x9000), 3000)])
        self.english = [" ".join(word(chance.randint(5, 15))).capitalize() + "." for _ in range(30_000)]
        self.chinese = ["".join(character(chance.randint(8, 24))) + "。" for _ in range(10_000)]
        self.count = 0

    def texts(self, length=LENGTH):
        sentences = self.chinese if self.count % 10 == 9 else self.english
        texts = [" ".join(self.chance.choices(sentences, k=2)) for _ in range(length)]
        texts[2] += f" ORD-{self.chance.randrange(10**7):07}"
        terms = [term for term, share in SHARES.items() if self.chance.random() < share]
        for term in [*terms, *(RARE.values() if self.count < 3 else [])]:
            texts[self.chance.randrange(length)] += f" {term}"
        self.count += 1
        return texts


class Seeder:
    def __init__(self, total):
        self.traffic = Traffic()
        self.pace = timedelta(days=90) / (total + 10)
        self.start = timezone.now() - timedelta(days=90)
        self.rows = defaultdict(list)
        self.calls = 0

    def grow(self, conversations, long_length):
        """Add conversations up to this many, with a long one among them. Returns the long one's id."""
        with _bulk_load():
            long_id = self.add(long_length, is_live=True)
            while self.traffic.count < conversations:
                self.add(LENGTH, is_live=self.traffic.count % 10 == 0)
                if len(self.rows[Message]) >= 20_000:
                    self.flush()
            self.flush()
        return uuid.UUID(long_id)

    def add(self, length, is_live):
        chance, number = self.traffic.chance, self.traffic.count
        texts = self.traffic.texts(length)
        when = connection.ops.adapt_datetimefield_value(self.start + self.pace * number)
        conversation = {
            "id": self.new_id(),
            "user_id": f"customer-{chance.randrange(number // 10 + 1)}",
            "session_id": f"session-{number}",
            "title": texts[0][:60],
            "app": "staging" if number % 100 == 0 else "shop",
            "model": chance.choice(MODELS),
            "created_at": when,
            "last_updated": when,
            "message_count": length,
            "token_count": sum(map(len, texts)) // 4,
            "cost_nanos": chance.randrange(10**8) if is_live else None,
            "slowest_ms": int(chance.expovariate(1 / 2000)) if is_live else 0,
            "forgot": number % 1000 == 0,
            "failed_calls": int(number % 1000 == 500),
            "is_archived": number % 1000 == 250,
        }
        self.rows[Conversation].append(conversation)
        self.add_entry(conversation, None, "{title}\n{user_id}\n{session_id}".format(**conversation))
        for position, text in enumerate(texts):
            self.add_message(conversation, position, text, is_live)
        return conversation["id"]

    def add_message(self, conversation, position, text, is_live):
        message = {
            "id": self.new_id(),
            "conversation_id": conversation["id"],
            "position": position,
            "serial": position,
            "turn": position // 2 + 1,
            "role": "assistant" if position % 2 else "user",
            "content": text,
            "tokens": len(text) // 4,
            "digest": self.traffic.chance.getrandbits(63),
            "created_at": conversation["created_at"],
            "charge_id": None,
        }
        if is_live and position % 2:
            message["charge_id"] = self.add_call(conversation, message)
        self.rows[Message].append(message)
        self.add_entry(conversation, message["id"], text)

    def add_call(self, conversation, reply):
        self.calls += 1
        call = {"id": self.calls, "conversation_id": conversation["id"], "model": conversation["model"]}
        call["created_at"] = conversation["created_at"]
        usage = {"input_tokens": reply["position"] * 35, "output_tokens": reply["tokens"]}
        charge = {"key": f"msg_{self.calls}", "user_id": conversation["user_id"], "cost_nanos": 10**6}
        day = str(conversation["created_at"])[:10]
        self.rows[Charge].append({**call, **charge, **usage, "usage": json.dumps(usage), "day": day})
        stop = "max_tokens" if self.calls % 1000 == 0 else "end_turn"
        links = {"charge_id": self.calls, "reply_id": reply["id"]}
        self.rows[Exchange].append({**call, **links, "stop_reason": stop, "latency_ms": 900})
        return self.calls

    def add_entry(self, conversation, message_id, text):
        entry = {"conversation_id": conversation["id"], "message_id": message_id, "text": searchable(text)}
        self.rows[SearchEntry].append(entry)

    def new_id(self):
        return f"{self.traffic.chance.getrandbits(128):032x}"

    def flush(self):
        with transaction.atomic():
            for model in [Conversation, Charge, Message, Exchange, SearchEntry]:
                if rows := self.rows.pop(model, None):
                    insert(model, rows)


def insert(model, rows):
    """Rows are dicts with the same keys. The other columns take their defaults."""
    defaults = {
        field.column: field.get_db_prep_save(field.get_default(), connection)
        for field in model._meta.concrete_fields
        if field.column not in rows[0] and not field.primary_key
    }
    rest = tuple(defaults.values())
    columns = ", ".join(map(connection.ops.quote_name, [*rows[0], *defaults]))
    table = f"{model._meta.db_table} ({columns})"
    values = ((*row.values(), *rest) for row in rows)
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            with cursor.copy(f"COPY {table} FROM STDIN") as copy:
                for row in values:
                    copy.write_row(row)
        else:
            # Through a plain table, because FTS5 writes out its index after every statement.
            cursor.execute(f"CREATE TEMP TABLE staged ({columns})")
            marks = ", ".join("?" * (len(rows[0]) + len(rest)))
            connection.connection.executemany(f"INSERT INTO staged VALUES ({marks})", values)
            cursor.execute(f"INSERT INTO {table} SELECT * FROM staged")
            cursor.execute("DROP TABLE staged")


@contextmanager
def _bulk_load():
    """Settings that only make seeding quick. The connection that has them is closed afterwards."""
    with connection.cursor() as cursor:
        if connection.vendor == "sqlite":
            cursor.execute("PRAGMA foreign_keys=OFF")
            cursor.execute("PRAGMA journal_mode=OFF")
            cursor.execute("PRAGMA synchronous=OFF")
            cursor.execute("PRAGMA cache_size=-1000000")
            yield
        else:
            cursor.execute("SET session_replication_role=replica; SET maintenance_work_mem='1GB'")
            cursor.execute(
                "SELECT indexname, indexdef FROM pg_indexes WHERE tablename IN ('messages', 'search_entries')"
                " AND indexname NOT IN (SELECT conname FROM pg_constraint)"
            )
            indexes = dict(cursor.fetchall())
            cursor.execute(f"DROP INDEX {', '.join(indexes)}")
            yield
            for statement in [*indexes.values(), "VACUUM ANALYZE", "CHECKPOINT", "RESET ALL"]:
                cursor.execute(statement)
    connection.close()
