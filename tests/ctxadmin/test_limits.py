"""Each limit, tried on a real server that the kernel stops if it takes too much memory or CPU time."""

import gzip
import json
import resource
import sys
import zlib
from contextlib import closing

import pytest

from tests.support.server import Installation

pytestmark = [pytest.mark.services, pytest.mark.skipif(sys.platform != "linux", reason="It needs prlimit.")]

MB = 10**6
MORE_MEMORY = 400 * MB
MORE_CPU_SECONDS = 10
CONVERSATIONS, CALLS, TRACES = "/api/v1/conversations", "/api/v1/calls", "/v1/traces"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with closing(Installation(tmp_path_factory.mktemp("limits"), CTXADMIN_WEB_THREADS="1")) as site:
        site.serve("--role", "web")
        assert site.api.post(CONVERSATIONS, json=chat("Load the tokenizer.")).is_success
        yield site


@pytest.fixture
def post(site):
    processes = site.server.processes()
    for process in processes:
        caps = {
            resource.RLIMIT_DATA: process.memory_info().data + MORE_MEMORY,
            resource.RLIMIT_CPU: int(sum(process.cpu_times()[:2])) + MORE_CPU_SECONDS,
        }
        for kind, cap in caps.items():
            process.rlimit(kind, (cap, process.rlimit(kind)[1]))

    def post(path, body, encoding="identity"):
        headers = {"Content-Type": "application/json", "Content-Encoding": encoding}
        content = json.dumps(body) if isinstance(body, dict) else body
        return site.api.post(path, content=content, headers=headers)

    yield post
    assert site.server.processes() == processes


def chat(*contents, **fields):
    return {"user_id": "u", "messages": [{"role": "user", "content": each} for each in contents], **fields}


def bomb(encoding):
    """A gigabyte of spaces, in a megabyte. After a full flush, each block packs to the same bytes."""
    packer = zlib.compressobj(wbits={"gzip": 31, "deflate": 15}[encoding])
    first, second = (packer.compress(b" " * MB) + packer.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    return first + second * 999


def nested(levels):
    return b'{"user_id": "u", "metadata": ' + b'{"a":' * (levels - 1) + b"1" + b"}" * levels


def assert_refused(response, status, *words):
    assert response.status_code == status, response.text[:500]
    assert all(word in str(response.json()) for word in words), response.text[:500]
    assert len(response.content) < 2000


@pytest.mark.parametrize("path", [CALLS, TRACES])
@pytest.mark.parametrize("encoding", ["gzip", "deflate"])
def test_a_compression_bomb_is_refused(post, path, encoding):
    assert_refused(post(path, bomb(encoding), encoding), 413, "40 MB")


def test_millions_of_empty_gzip_streams_are_refused(post):
    assert_refused(post(CALLS, gzip.compress(b"") * 1_900_000, "gzip"), 413, "20 gzip streams")


def test_a_body_past_40_mb_is_refused_whether_or_not_it_states_its_length(post):
    assert_refused(post(CALLS, b" " * (40 * MB + 1)), 413, "40,000,001 bytes", "40 MB")
    assert_refused(post(CALLS, (b" " * MB for _ in range(41))), 413, "40 MB")


def test_a_body_of_40_mb_is_stored(post):
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "A" * 39 * MB}}
    assert post(CONVERSATIONS, json.dumps(chat([image])).ljust(40 * MB)).is_success


def test_json_may_nest_100_levels(post):
    assert post(CONVERSATIONS, nested(100)).is_success
    for path, levels in [(CONVERSATIONS, 101), (CONVERSATIONS, MB), (TRACES, MB)]:
        assert_refused(post(path, nested(levels)), 400, "the limit is 100")


def test_more_than_100_000_messages_are_refused(post):
    many = chat(*["Hi"] * 100_001)
    assert_refused(post(CONVERSATIONS, many), 422, "100000", "100001")
    assert_refused(post(CALLS, {"user_id": "u", "request": many, "error": "x"}), 422, "100000", "100001")


def test_millions_of_empty_messages_are_refused_before_they_are_parsed(post):
    body = b'{"user_id": "u", "messages": [' + b"{}," * 13 * MB + b"{}]}"
    assert_refused(post(CONVERSATIONS, body), 413, "13,000,003", "2,000,000")


@pytest.mark.parametrize(
    "spoil", [chat, lambda bad: chat(tools=bad), lambda bad: chat(messages=bad[:100_000])]
)
def test_a_long_list_of_bad_items_gets_a_short_answer(post, spoil):
    assert_refused(post(CONVERSATIONS, spoil([0] * 3 * MB)), 422)


def test_brackets_in_text_are_only_text(post):
    assert post(CONVERSATIONS, chat("Hi", metadata={"note": '\\"{[' * 1_100_000})).is_success


@pytest.mark.parametrize("field", ["user_id", "session_id"])
def test_an_id_takes_255_characters_of_any_script(post, field):
    assert post(CONVERSATIONS, chat("Hi", **{field: "🙂" * 255})).is_success
    for length in (256, 10 * MB):
        assert_refused(post(CONVERSATIONS, chat("Hi", **{field: "x" * length})), 422, field, "255")
