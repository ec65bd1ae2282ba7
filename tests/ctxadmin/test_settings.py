import re
import runpy
import sqlite3

import pytest
from django.core.checks import run_checks
from django.core.exceptions import ImproperlyConfigured

from ctxadmin.settings import environment as env
from tests.support.server import ROOT, Installation


@pytest.mark.parametrize(
    ("read", "value", "advice"),
    [
        (lambda name: env.number(name, 1), "30d", "whole number"),
        (lambda name: env.number(name, 1, least=1), "0", "from 1"),
        (env.flag, "sometimes", "true or false"),
        (env.origin, "ctx.example.com", "https://"),
        (env.origin, "https://example.com/ctx", "no path"),
        (env.time_zone, "Tokyo", "Asia/Tokyo"),
        (lambda name: env.choice(name, "info", ["info", "error"]), "loud", "info, error"),
    ],
)
def test_a_bad_value_is_named_with_what_it_needs(monkeypatch, read, value, advice):
    monkeypatch.setenv("CTXADMIN_SOMETHING", value)
    with pytest.raises(ImproperlyConfigured, match=f"CTXADMIN_SOMETHING .*{advice}"):
        read("CTXADMIN_SOMETHING")


def test_blanks_and_stray_spaces_are_forgiven(monkeypatch):
    monkeypatch.setenv("BLANK", " ")
    monkeypatch.setenv("EMAILS", "a@example.com, b@example.com,")
    monkeypatch.setenv("ADDRESS", "https://Ctx.Example.com/ ")
    assert (env.number("BLANK", 7), env.flag("BLANK"), env.time_zone("BLANK")) == (7, False, "UTC")
    assert env.items("EMAILS") == ["a@example.com", "b@example.com"]
    assert env.origin("ADDRESS") == "https://ctx.example.com"


def test_what_would_fail_later_in_a_worker_fails_the_checks_now(settings):
    settings.ALERT_EMAILS = ["Ops <ops@example.com>", "a@example.com;b@example.com"]
    settings.OWN_DAILY_CAP_USD = "$5"
    assert sorted(problem.id for problem in run_checks()) == ["ctxadmin.E001", "ctxadmin.E002"]


@pytest.mark.services
def test_a_bad_setting_stops_a_command_with_one_line_that_keeps_the_password_out(tmp_path):
    result = Installation(tmp_path, DATABASE_URL="mysql://ctx:hunter2@127.0.0.1/ctx").run(
        "serve", check=False
    )
    assert result.returncode == 1
    assert result.stderr == "DATABASE_URL must begin with postgres:// or postgresql:// or sqlite://.\n"


@pytest.mark.services
def test_the_deployment_checks_pass_behind_tls(tmp_path):
    site = Installation(tmp_path, CTXADMIN_BASE_URL="https://ctx.example.com")
    assert "no issues" in site.run("check", "--deploy", "--fail-level", "WARNING").stdout


def test_the_manual_lists_every_variable_and_no_other():
    source = "".join(path.read_text() for path in (ROOT / "ctxadmin/settings").glob("*.py"))
    documented = re.findall(r"^\| `(\w+)`", (ROOT / "docs/settings.md").read_text(), re.MULTILINE)
    assert set(documented) == set(re.findall(r'env\.\w+\(\s*"(\w+)"', source))


def test_an_old_sqlite_is_named_at_the_start_with_the_remedy(monkeypatch):
    monkeypatch.delenv("DATABASE_URL", raising=False)
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 31, 1))
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.31.1")
    with pytest.raises(ImproperlyConfigured, match=r"SQLite 3\.31\.1.* needs 3\.34 or later.*DATABASE_URL"):
        runpy.run_path(ROOT / "ctxadmin/settings/storage.py")
