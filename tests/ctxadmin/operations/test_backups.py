import gzip
import json
import sqlite3
from contextlib import closing
from unittest import mock

import pytest
from django.db import connection

from conversations.models import Conversation
from costs.models import Alert
from ctxadmin.operations import backups
from ctxkit.errors import Refused
from tests.support.chats import saved_chat
from tests.support.claude import message
from tests.support.postgres import scratch_database
from tests.support.server import Installation
from tests.support.stored import tables

BLOCKS = [{"type": "text", "text": "订单 48213 \u2028 🙂"}, {"type": "novel", "z": 1, "a": [None, 1.5]}]


@pytest.fixture
def file(transactional_db, tmp_path):
    return tmp_path / "backup.gz"


def contents():
    """Every row of every model."""
    own = ("search_trigrams", "django_migrations", "django_session", "ctxkit_cacheclearing")
    return {name: sorted(map(repr, rows)) for name, rows in tables().items() if not name.startswith(own)}


def with_header(file, change):
    header, *batches = gzip.decompress(file.read_bytes()).splitlines(keepends=True)
    change(header := json.loads(header))
    file.write_bytes(gzip.compress(b"".join([json.dumps(header).encode(), b"\n", *batches])))


def test_a_restore_brings_back_every_row_as_it_was(file, customer, api):
    customer("u", "XQZVJ")
    saved_chat(BLOCKS, "Found it.")
    Alert.objects.create(kind="test").deliveries.create(address="ops@example.com", error="450 Later")
    before = contents()
    backups.write(file)
    api.post("/users/u/erase")
    saved_chat("Said after the backup.")

    backups.restore(file, replace=True)
    assert contents() == before
    assert len(api.get("/conversations", {"q": "订单"}).json()["items"]) == 1
    assert api.get("/conversations", {"q": "after the backup"}).json()["items"] == []
    assert file.stat().st_mode & 0o777 == 0o600
    assert [each.name for each in file.parent.iterdir()] == [file.name]


def test_a_backup_is_one_moment_and_lets_writers_carry_on(file):
    saved_chat("Before")
    real, added = backups._line, []

    def write_meanwhile(value):
        if not added:
            with closing(connection.copy()) as other, other.cursor() as cursor:
                added.append(cursor.execute("UPDATE conversations SET title = 'Meanwhile'"))
        return real(value)

    with mock.patch.object(backups, "_line", write_meanwhile):
        backups.write(file)
    assert Conversation.objects.get().title == "Meanwhile"
    assert b"Meanwhile" not in gzip.decompress(file.read_bytes())


def test_a_database_in_use_is_not_overwritten_unasked(file):
    backups.write(file)
    saved_chat("Hello")
    with pytest.raises(Refused, match="--replace"):
        backups.restore(file)
    assert Conversation.objects.exists()


@pytest.mark.parametrize(
    "damage",
    [lambda data: data[:-4], lambda data: b"{}", lambda data: gzip.compress(b"[]\n"), lambda data: b""],
)
def test_a_damaged_file_changes_nothing(file, damage):
    saved_chat("Hello")
    backups.write(file)
    file.write_bytes(damage(file.read_bytes()))
    saved_chat("Later")
    before = contents()
    with pytest.raises(Refused, match="backup"):
        backups.restore(file, replace=True)
    assert contents() == before


def test_a_backup_from_a_later_version_is_refused(file):
    backups.write(file)
    with_header(file, lambda header: header["migrations"].append(["costs", "9999_later"]))
    with pytest.raises(Refused, match=r"costs\.9999_later"):
        backups.restore(file)


@pytest.mark.services
def test_a_backup_from_an_earlier_version_is_migrated_after_it_is_loaded(tmp_path):
    old, new = Installation(tmp_path / "old"), Installation(tmp_path / "new")
    assert "database is empty" in old.run("backup", tmp_path / "old.gz", check=False).stderr
    old.run("create_key", "kept")
    old.run("migrate", "admin", "0001")
    old.run("backup", tmp_path / "old.gz")
    new.run("restore", tmp_path / "old.gz")
    with closing(sqlite3.connect(new.data_dir / "ctxadmin.sqlite3")) as database:
        assert database.execute("SELECT name FROM ctxadmin_apikey").fetchall() == [("kept",)]
    new.run("migrate", "--check")


@pytest.mark.services
def test_an_installation_moves_from_sqlite_to_postgresql(tmp_path):
    def call():
        request = {"messages": [{"role": "user", "content": BLOCKS}]}
        return {"user_id": "u", "request": request, "response": message()}

    def seen(site):
        [chat] = site.api.get("/api/v1/conversations", params={"q": "订单 482"}).json()["items"]
        paths = [f"conversations/{chat['id']}/{part}" for part in ("messages", "exchanges")]
        return [chat, *(site.api.get(f"/api/v1/{path}").text for path in [*paths, "spend", "users/u/budget"])]

    with Installation(tmp_path / "old") as old:
        old.api.put("/api/v1/users/u/budget", json={"daily_usd": "5"})
        old.api.post("/api/v1/calls", json=(first := call()))
        old.api.post("/api/v1/calls", json={**call(), "user_id": "gone"})
        old.api.post("/api/v1/users/gone/erase")
        before = seen(old)
        old.run("backup", tmp_path / "move.gz")

    with scratch_database() as url, closing(Installation(tmp_path / "new", DATABASE_URL=url)) as new:
        new.run("restore", tmp_path / "move.gz")
        new.key = old.key
        new.serve()
        assert seen(new) == before
        assert new.api.post("/api/v1/calls", json=first).json()["duplicate"]
        assert new.api.post("/api/v1/calls", json=call()).json()["duplicate"] is False
        assert "erased them on" in new.sign_in().get("/privacy/?user=gone").text
