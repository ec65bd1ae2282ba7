import gzip
import io
import json
import os
import random
import subprocess
import sys
import tarfile
import tracemalloc
import zipfile
from contextlib import suppress

import pytest

from conversations.formats import files
from conversations.formats.files import Options, archives
from ctxkit.errors import Refused
from tests.conversations.formats.exports.support import read, zipped
from tests.conversations.formats.exports.test_chats import CLAUDE_AI
from tests.conversations.transfer.files import chat, jsonl

CHATS = [chat(f"Question {number**9:x}", session_id=f"s{number}") for number in range(200)]
LINES = jsonl(*CHATS).encode()
UNDER_CAPS = """
import resource, sys
from conversations.formats import files
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
resource.setrlimit(resource.RLIMIT_DATA, (300 << 20, 300 << 20))
for path in sys.argv[1:]:
    try:
        print(*files.read(open(path, "rb"), path, files.Options()))
    except files.Refused as error:
        print(error)
"""


class Unseekable(io.BytesIO):
    def seek(self, *arguments):
        raise OSError


def zipped_as_a_stream(members):
    """Its sizes follow each member, as in a zip that a server makes while it is downloaded."""
    file = Unseekable()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


@pytest.mark.parametrize("name", ["export", "export.csv", "export.json", "export.jsonl", "export.txt"])
@pytest.mark.parametrize(
    "content",
    [
        LINES,
        json.dumps(CHATS),
        gzip.compress(LINES),
        zipped({"a.zip": zipped({"b.gz": gzip.compress(LINES)})}),
    ],
    ids=["lines", "list", "gzip", "nested"],
)
def test_a_file_is_known_by_its_content_whatever_its_name(content, name):
    assert read(content, name) == (CHATS, [], [])


def test_a_reader_that_was_added_for_a_suffix_is_used_inside_an_archive_too(monkeypatch):
    monkeypatch.setitem(files.READERS, ".log", lambda text: iter([files.Found(1, chat(text.read()))]))

    assert read(zipped({"a.log": "{Hi"})).records == read("{Hi", "a.log").records == [chat("{Hi")]


def test_a_problem_names_its_member_and_costs_the_others_nothing():
    records, problems, _ = read(zipped({"a\x1b.txt": "Notes", "b.jsonl": b'{"a\n' + LINES}))

    assert records == CHATS
    assert [problem[:16] for problem in problems] == ["a?.txt: No heade", "b.jsonl: line 1:"]


@pytest.mark.parametrize(
    "whole",
    [
        json.dumps(CHATS).encode(),
        json.dumps({"data": CHATS}).encode(),
        gzip.compress(LINES),
        zipped({"a.png": "x", "b.json": CHATS}),
        zipped({"a.png": "x", "b.json": CHATS}, zipfile.ZIP_STORED),
        zipped_as_a_stream({"a.png": "x", "b.jsonl": LINES}),
    ],
    ids=["list", "page", "gzip", "zip", "stored zip", "streamed zip"],
)
def test_a_file_that_is_cut_off_gives_its_whole_records_and_says_so(whole):
    records, problems, _ = read(whole[: len(whole) * 2 // 3])

    assert len(records) > 50
    assert records == CHATS[: len(records)]
    assert "cut off" in problems[-1]


def test_an_archive_with_any_byte_damaged_is_reported_and_never_crashes(tmp_path):
    whole, choose = (
        zipped({"conversations.json": CHATS[:2], "user.json": {"id": "u"}}),
        random.Random(1).randrange,
    )
    for at in range(4, len(whole), 2):
        (path := tmp_path / "a").write_bytes(whole[:at] + bytes([choose(256)]) + whole[at + 1 :])
        with path.open("rb") as file, suppress(Refused):
            items = list(files.read(file, "a", Options()))
            is_whole = [getattr(item, "fields", None) for item in items] == CHATS[:2]
            assert is_whole or not items or any(isinstance(item, files.Problem) for item in items)


def test_the_record_at_the_cut_is_named_by_its_number():
    assert "Record 200 of the list" in read(json.dumps(CHATS)[:-20]).problems[0]


def test_a_members_name_is_never_a_path(tmp_path, monkeypatch):
    (inner := tmp_path / "inner").mkdir()
    monkeypatch.chdir(inner)

    records, _, _ = read(zipped({"../a.jsonl": LINES, f"{tmp_path}/b.jsonl": LINES}))

    assert (len(records), list(tmp_path.rglob("*"))) == (400, [inner])


@pytest.mark.parametrize(
    ("limit", "content", "cause"),
    [
        ("MAX_MEMBERS", zipped(dict.fromkeys("abc", "")), "more than the limit of 2 files"),
        ("MAX_BYTES", zipped({"a": LINES}), "unpacks to more than the limit"),
        ("MAX_BYTES", gzip.compress(LINES), "unpacks to more than the limit"),
        ("MAX_DEPTH", gzip.compress(gzip.compress(gzip.compress(LINES))), "nested more than 2 deep"),
        ("_MAX_DIRECTORY_BYTES", zipped({"a": ""}), "more than the limit"),
    ],
    ids=["members", "zip size", "gzip size", "nesting", "directory"],
)
def test_an_archive_past_a_limit_is_refused(limit, content, cause, monkeypatch):
    monkeypatch.setattr(archives, limit, 2)

    with pytest.raises(Refused, match=cause):
        read(content)


def test_archives_that_unpack_to_gigabytes_are_refused_under_a_cap_on_memory_and_time(tmp_path):
    zeros = bytes(25 << 20)
    four_gigabytes, one_member = gzip.compress(zeros) * 160, zipped({"a.json": zeros})
    bombs = [four_gigabytes, gzip.compress(four_gigabytes), one_member, one_member[:-30]]
    for number, bomb in enumerate(bombs):
        (tmp_path / str(number)).write_bytes(bomb)

    command = [sys.executable, "-c", UNDER_CAPS, *tmp_path.iterdir()]
    printed = subprocess.check_output(command, text=True, env={**os.environ, "OPENBLAS_NUM_THREADS": "1"})

    assert printed.count("more than 300 times its size") == len(bombs)


def test_what_is_not_read_is_refused_by_its_kind():
    with tarfile.open(fileobj=(tar := io.BytesIO()), mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("a.json"))
    kinds = {tar.getvalue(): "tar", b"PAR1\x15": "Parquet"}

    for content, cause in kinds.items():
        with pytest.raises(Refused, match=cause):
            read(content)
    assert "as CSV" in read(zipped({"[Content_Types].xml": ""})).problems[0]
    assert "other than deflate" in read(zipped({"a": LINES}, zipfile.ZIP_BZIP2)).problems[0]


def test_a_large_export_is_read_in_less_memory_than_its_size():
    file = io.BytesIO(zipped({"conversations.json": [{**CLAUDE_AI, "summary": "x" * 50_000}] * 200}))
    tracemalloc.start()

    count = sum(1 for _ in files.read(file, "export.zip", Options()))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert (count, peak < 6_000_000) == (200, True)
