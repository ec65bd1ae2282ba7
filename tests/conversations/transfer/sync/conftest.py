import io
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import psycopg
import pytest
from django.core.management import call_command

from tests.support.postgres import scratch_database

NOON = datetime(2026, 6, 1, 12, tzinfo=UTC)

SCHEMA = """
DROP SCHEMA public CASCADE;
CREATE SCHEMA public;
CREATE TABLE conversations (
    id uuid PRIMARY KEY, user_id varchar(255), title varchar(500), system_prompt text,
    model varchar(100) DEFAULT 'claude-sonnet-4-6', created_at timestamptz DEFAULT now(),
    last_updated timestamptz DEFAULT now(), metadata jsonb DEFAULT '{}', is_archived boolean DEFAULT false
);
CREATE TABLE messages (
    id uuid PRIMARY KEY, conversation_id uuid REFERENCES conversations ON DELETE CASCADE, role varchar(20),
    content text, content_blocks jsonb, input_tokens integer, output_tokens integer, model_used varchar(100),
    created_at timestamptz DEFAULT now(), metadata jsonb DEFAULT '{}'
);
CREATE TABLE conversation_summaries (
    id uuid PRIMARY KEY, conversation_id uuid REFERENCES conversations ON DELETE CASCADE, summary text,
    covers_up_to_message_id uuid, created_at timestamptz DEFAULT now()
);
"""


class Application:
    """A chat application's connection to its own database."""

    def __init__(self, url, connection):
        self.url, self.connection, self.execute = url, connection, connection.execute

    def insert(self, table, **columns):
        row = {"id": uuid4(), **columns}
        values = ", ".join(f"%({name})s" for name in row)
        self.execute(f"INSERT INTO {table} ({', '.join(row)}) VALUES ({values})", row)
        return row["id"]

    def start(self, **columns):
        return self.insert("conversations", **{"user_id": "u", "created_at": NOON, **columns})

    def say(self, chat, role, content, second=0, **columns):
        at = NOON + timedelta(seconds=second)
        return self.insert(
            "messages", conversation_id=chat, role=role, content=content, created_at=at, **columns
        )

    def turn(self, chat, question="Hello", reply="Noted.", second=0):
        """A call that cost $0.006."""
        return [
            self.say(chat, "user", question, second, input_tokens=1000),
            self.say(chat, "assistant", reply, second + 1, output_tokens=200, model_used="claude-sonnet-4-6"),
        ]

    def sync(self, *options):
        output = io.StringIO()
        call_command("sync_database", self.url, *options, stdout=output)
        return output.getvalue()


@pytest.fixture(scope="package")
def application_url():
    with scratch_database() as url:
        yield url


@pytest.fixture
def application(application_url, db):
    with psycopg.connect(application_url, autocommit=True) as connection:
        connection.execute(SCHEMA)
        yield Application(application_url, connection)
