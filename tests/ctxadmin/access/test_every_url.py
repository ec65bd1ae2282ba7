"""Every URL, with every method, as each role and as nobody."""

import re
import sys
from dataclasses import dataclass

import pytest
from django.contrib.auth.models import User
from django.core.handlers.wsgi import WSGIRequest
from django.db import connection, transaction
from django.test import Client
from django.test.utils import CaptureQueriesContext

from conversations.analysis import profiling
from conversations.analysis.flags import checking
from conversations.models import Agent, LabCandidate, LabResult, LabRun, Policy, PromptVersion
from costs.models import Alert, Charge, Endpoint
from ctxadmin.access.roles import ROLES
from ctxadmin.models import ApiKey
from ctxadmin.server.pools import CALLS_A_MODEL
from ctxkit.models import Job
from tests.support.claude import Answer
from tests.support.people import signed_in_as
from tests.support.urls import filled, routes

SECRET = "XQZVJ"
NOWHERE = "http://127.0.0.1/"  # No worker runs here, so nothing is posted to it.
METHODS = ["GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE"]
EVERYONE = set(ROLES)
# Who gets in, by the first pattern that fits. Viewers are also kept out of whatever changes anything.
AREAS = {
    r"(api/)?v1/|api/public/": set(),
    r"admin/log(in|out)/|accounts/|api/|jobs/|$": EVERYONE,
    r"admin/|people/": {"admin"},
    r"keys/|privacy/|connect/|demo/|import/(?!export)": {"operator", "admin"},
    r"costs/alerts/channels/": {"operator", "admin"},
    r"costs/": EVERYONE,
    r"": {"viewer", "operator", "admin"},
}
OPEN_TO_NOBODY = {"accounts/login/", "accounts/sso/", "accounts/sso/callback/", "admin/login/"}
SHOW_ONLY_TITLES = re.compile(r"$|costs/|lab/(runs/[^/]+/)?$|admin/$|admin/auth/")
FORMS_FOR_VIEWERS = {
    "accounts/login/",
    "accounts/logout/",
    "accounts/password/",
    "admin/login/",
    "import/export/",
}
BOOKKEEPING = re.compile(r"django_session|ctxadmin_auditentry|axes_")


@dataclass
class Visit:
    method: str
    route: str
    status: int
    text: str
    is_denied: bool
    writes: list
    is_audited: bool
    reads_form: bool
    calls_model: bool

    def __repr__(self):
        return f"{self.method} /{self.route} {self.status} {self.writes}"


@pytest.fixture
def paths(customer):
    """Each route's path, with the ids of rows that exist wherever the fixture has one."""
    chat = customer("u", SECRET, turns=3)
    profiling.catch_up(seconds=10)
    checking.catch_up()  # Or the first page that shows flags would store them.
    by_name = {
        "id": chat.pk,
        "user_id": chat.user_id,
        "app": chat.app or "-",
        "message_id": chat.messages.current()[0].pk,
        "exchange_id": chat.exchanges.first().pk,
        "version": chat.summaries.first().version,
        "item": chat.memory.first().pk,
        "fact": chat.facts.first().pk,
        "probe_pk": chat.probes.first().pk,
        "result_pk": LabResult.objects.first().pk,
    }
    by_prefix = {
        "conversations/": chat.pk,
        "apps/": Agent.objects.first().pk,
        "people/": User.objects.get().pk,
        "keys/": ApiKey.objects.get().pk,
        "lab/runs/": LabRun.objects.get().pk,
        "lab/candidates/": LabCandidate.objects.first().pk,
        "policies/": Policy.objects.default().pk,
        "costs/releases/": PromptVersion.objects.first().pk,
        "costs/calls/": Charge.objects.first().pk,
        "costs/alerts/channels/": Endpoint.objects.create(name="Pager", channel="webhook", url=NOWHERE).pk,
        "costs/alerts/conversation/": chat.pk,
        "costs/alerts/": Alert.objects.first().pk,
        "jobs/": Job.objects.create(kind="summary", subject=chat.pk).pk,
    }

    def path_of(route, view):
        admin = getattr(view, "model_admin", None)
        values = {
            **by_name,
            "pk": next((pk for prefix, pk in by_prefix.items() if route.startswith(prefix)), None),
            "object_id": admin and admin.model.objects.values_list("pk", flat=True).first(),
        }
        return filled(route, lambda name: values.get(name) or 1)

    return {route: path_of(route, view) for route, view in routes()}


@pytest.fixture
def walk(paths, claude, monkeypatch):
    """Call it to visit every path with a client."""
    form_readers, form = [], WSGIRequest.POST

    def read_form(request):
        form_readers.append(sys._getframe(1).f_globals["__name__"])
        return form.fget(request)

    monkeypatch.setattr(WSGIRequest, "POST", property(read_form, form.fset))
    claude.answers.append(Answer({"input_tokens": 7}))

    def visit(client, method, route):
        cookies = client.cookies.copy()
        for log in (connection.queries_log, form_readers, claude.requests):
            log.clear()
        with transaction.atomic():
            with CaptureQueriesContext(connection) as queries:
                response = client.generic(method, paths[route])
                text = response.getvalue().decode(errors="replace")
            is_audited = any('INSERT INTO "ctxadmin_auditentry"' in each["sql"] for each in queries)
            transaction.set_rollback(True)
        client.cookies.update(cookies)  # Signing out is one of the URLs.
        written = [re.match(r'(?:INSERT.*? INTO|UPDATE|DELETE FROM) "?(\w+)', q["sql"]) for q in queries]
        writes = [found[1] for found in written if found and not BOOKKEEPING.match(found[1])]
        is_denied = response.status_code in (401, 403) or "/login/?next=" in response.get("Location", "")
        reads_form = bool(set(form_readers) - {"ctxadmin.access.audit"})
        calls_model = bool(claude.requests)
        return Visit(
            method, route, response.status_code, text, is_denied, writes, is_audited, reads_form, calls_model
        )

    return lambda client, methods=METHODS: [
        visit(client, method, route) for route in paths for method in methods
    ]


def admitted(route):
    return next(roles for pattern, roles in AREAS.items() if re.match(pattern, route))


def test_nobody_gets_past_the_sign_in_page(walk):
    visits = walk(Client())
    assert {each.route for each in visits if not each.is_denied and each.status != 405} == OPEN_TO_NOBODY
    assert [each for each in visits if each.writes or each.calls_model or SECRET in each.text] == []


@pytest.mark.parametrize("role", ROLES)
def test_each_role_reaches_its_own_pages_and_no_others(walk, paths, role):
    # Nothing is kept from an admin, so the other methods would only draw every page again.
    visits = walk(signed_in_as(role), ["GET", "POST"] if role == "admin" else METHODS)
    inside = [each for each in visits if role in admitted(each.route)]
    outside = [each for each in visits if role not in admitted(each.route)]
    assert [each for each in outside if not each.is_denied and each.status != 405] == []
    assert [each for each in visits if each.writes and (each.method != "POST" or role == "viewer")] == []
    calls = [f"{each.method} {paths[each.route]}" for each in visits if each.calls_model]
    assert bool(calls) == (role in ("operator", "admin"))
    assert all(map(CALLS_A_MODEL.fullmatch, calls))
    assert any(SECRET in each.text for each in visits) == (role != "finance")
    telling = [each for each in visits if SECRET in each.text and not SHOW_ONLY_TITLES.match(each.route)]
    assert [each for each in visits if (each in telling or each.writes) and not each.is_audited] == []
    assert any(each.writes for each in visits) == (role != "viewer")
    if role == "viewer":
        # The walk's forms are empty, so a view that would act on a valid one shows only by reading it.
        assert {each.route for each in visits if each.reads_form and not each.is_denied} <= FORMS_FOR_VIEWERS
        pages = {"conversations/", "conversations/<uuid:pk>/context/", "lab/", "costs/", "status/"}
        assert pages <= {each.route for each in inside if each.status == 200}
    else:  # Django's admin refuses even a superuser where a model is read-only.
        assert [each for each in inside if each.is_denied and not each.route.startswith("admin/")] == []
