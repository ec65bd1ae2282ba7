import gzip
import json
import sqlite3
import zlib

import psycopg
import pytest
from django.contrib.auth.decorators import login_not_required
from django.db import OperationalError, connection
from django.http import JsonResponse
from django.test import Client
from django.urls import path
from django.views.decorators.csrf import csrf_exempt

from ctxadmin import errors, urls
from ctxadmin.access.keys import KeyAuth
from ctxadmin.incoming import LIMIT


@csrf_exempt
@login_not_required
def echo(request, name=""):
    request.auth = KeyAuth()(request)
    uploads = {name: file.size for name, file in request.FILES.items()}
    body = "" if uploads else request.body.decode()
    return JsonResponse({"body": body, "name": name, **request.GET.dict(), **request.POST.dict(), **uploads})


urlpatterns = [path("api/v1/echo", echo), path("echo/", echo), path("echo/<name>", echo), *urls.urlpatterns]
handler404, handler500 = urls.handler404, urls.handler500
pytestmark = pytest.mark.urls(__name__)


def send(api, body, encoding):
    return api.post("/echo", body, headers={"Content-Encoding": encoding})


@pytest.mark.parametrize(
    ("encoding", "body"),
    [
        ("gzip", gzip.compress(b"[1, 2]")),
        ("GZIP", gzip.compress(b"[1, ") + gzip.compress(b"2]")),
        ("deflate", zlib.compress(b"[1, 2]")),
        ("identity", b"[1, 2]"),
    ],
    ids=["gzip", "two gzip members", "deflate", "identity"],
)
def test_a_view_reads_a_compressed_body_as_a_plain_one(api, encoding, body):
    assert send(api, body, encoding).json()["body"] == "[1, 2]"


@pytest.mark.parametrize("body", [b"[1, 2]", gzip.compress(b"[1, 2]")[:-6]], ids=["plain", "cut short"])
def test_broken_gzip_is_refused_with_its_cause(api, body):
    response = send(api, body, "gzip")
    assert response.status_code == 400
    assert "not valid gzip" in response.json()["detail"]


def test_an_unknown_encoding_is_named(api):
    response = send(api, b"{}", "br")
    assert response.status_code == 415
    assert "br is not supported" in response.json()["detail"]


def test_the_limit_holds_before_and_after_decompression(api):
    assert len(send(api, gzip.compress(b" " * LIMIT, 1), "gzip").json()["body"]) == LIMIT
    too_much = b" " * (LIMIT + 1)
    for response in [send(api, too_much, "identity"), send(api, gzip.compress(too_much, 1), "gzip")]:
        assert response.status_code == 413
        assert "40,000,001 bytes" in response.json()["detail"]
        assert "40 MB" in response.json()["detail"]


def test_only_someone_who_may_import_can_upload_past_the_limit(admin_client, tmp_path):
    file = tmp_path / "chats.jsonl"
    file.write_bytes(b"\n" * (LIMIT + 1))
    with file.open("rb") as upload:
        assert admin_client.post("/echo/", {"file": upload}).json()["file"] == LIMIT + 1
    with file.open("rb") as upload:
        assert Client().post("/echo/", {"file": upload}).status_code == 413


def test_a_nul_in_a_path_a_query_or_a_form_is_replaced_as_it_is_in_json(db, client):
    response = client.post("/echo/a%00b?q=c%00d&kept=%2500", "f=e%00f", "application/x-www-form-urlencoded")
    seen = response.json()
    assert [seen["name"], seen["q"], seen["f"], seen["kept"]] == ["a\ufffdb", "c\ufffdd", "e\ufffdf", "%00"]


def test_an_unknown_route_or_method_is_json_with_detail(api):
    assert "nothing at this address" in api.get("/nowhere").json()["detail"]
    response = api.put("/conversations", json.dumps({}))
    assert response.status_code == 405
    assert "GET" in response["Allow"]
    assert "not PUT" in response.json()["detail"]


def failing_with(cause):
    def execute(*arguments):
        raise OperationalError(str(cause)) from cause

    return connection.execute_wrapper(execute)


def test_while_the_database_is_down_programs_and_people_are_told_to_retry(api, admin_client):
    api.raise_request_exception = admin_client.raise_request_exception = False
    with failing_with(psycopg.errors.AdminShutdown()):
        answers = [api.get("/conversations"), admin_client.get("/healthz"), admin_client.get("/keys/")]
    for response in answers:
        assert (response.status_code, response["Retry-After"]) == (503, "5")
        assert "Retry in 5 seconds" in response.text
    assert ["json" in response["Content-Type"] for response in answers] == [True, True, False]


def sqlite_error(connection, statement):
    with pytest.raises(sqlite3.OperationalError) as raised:
        connection.execute(statement)
    error = OperationalError()
    error.__cause__ = raised.value
    return error


def test_a_locked_file_is_an_outage_and_a_faulty_query_is_not(tmp_path):
    holder, waiter = (sqlite3.connect(tmp_path / "locked.sqlite3", timeout=0) for _ in range(2))
    assert not errors.is_outage(sqlite_error(waiter, "SELECT * FROM nowhere"))
    holder.execute("BEGIN IMMEDIATE")
    assert errors.is_outage(sqlite_error(waiter, "BEGIN IMMEDIATE"))


def test_a_load_balancer_may_ask_for_health_by_ip_in_plain_http(db, client, settings):
    settings.SECURE_SSL_REDIRECT = True
    assert client.get("/healthz", headers={"Host": "192.0.2.7:8000"}).json() == {"status": "ok"}
