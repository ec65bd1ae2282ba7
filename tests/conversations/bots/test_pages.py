import re

import pytest
from django.db import connection
from django.db.models import Sum
from django.test.utils import CaptureQueriesContext
from django.urls import reverse

from conversations.models import Agent
from costs.models import Charge
from ctxadmin.models import AuditEntry
from tests.support.people import signed_in_as
from tests.support.side_calls import calls_of, record, record_chat

pytestmark = pytest.mark.django_db


def rows_of(client, app="shop"):
    context = client.get(reverse("apps:detail", args=[app])).context
    return [*context["main_rows"], *context["side_rows"]]


def test_every_app_name_leads_to_its_own_page(operator):
    names = ["", "-", "(none)", "a/../b", "..", "%2D", "agents", "客服/机器人", "<b>x</b>", "two\nlines"]
    for number, name in enumerate(names):
        record(calls_of(app=name, session_id=f"s{number}")[:1])
    page = operator.get("/apps/").text
    links = re.findall(r'<td class="fill"><a href="(/apps/[^"]+)"', page)
    assert sorted(operator.get(link).context["app"] for link in links) == sorted(names)
    assert "<b>x</b>" not in page
    assert operator.get("/apps/unheard-of/").status_code == 404


def test_the_figures_of_an_app_add_up_to_its_charges(operator):
    record_chat("guardrail", "title", "suggestions")
    record_chat("guardrail", app="other", session_id="t")
    charges = Charge.objects.filter(app="shop")
    whole = charges.aggregate(nanos=Sum("cost_nanos"))["nanos"]
    listed = {row.name: row for row in operator.get("/apps/").context["page"]}["shop"]
    assert (listed.spend.calls, listed.spend.cost_nanos, listed.side.calls) == (10, whole, 7)
    main, _ = operator.get("/apps/shop/").context["report"].main
    assert main.calls == 3
    assert main.cost_nanos + sum(row.spend.cost_nanos for row in rows_of(operator)) == whole


def test_each_role_says_where_it_comes_from(operator):
    record_chat("guardrail")
    record_chat("guardrail", labelled=True, app="told", session_id="t")
    assert [(row.role, row.source) for row in rows_of(operator)] == [
        ("main", "inferred"),
        ("side", "inferred"),
    ]
    assert "inferred: a guess" in operator.get("/apps/shop/").text
    assert [(row.role, row.source) for row in rows_of(operator, "told")] == [
        ("main", "labelled"),
        ("side", "labelled"),
    ]
    Agent.objects.filter(label="guardrail").update(role="main")
    assert ("main", "marked") in [(row.role, row.source) for row in rows_of(operator, "told")]


def test_the_pages_make_no_more_queries_for_more_agents(operator):
    def count():
        with CaptureQueriesContext(connection) as queries:
            assert [operator.get(url).status_code for url in ("/apps/", "/apps/shop/")] == [200, 200]
        return len(queries)

    record_chat("guardrail")
    few = count()
    record([{**calls_of()[0], "agent": f"tool-{number}"} for number in range(120)])
    assert count() == few
    assert len(operator.get("/apps/shop/?page=2").context["side_rows"]) == 22


def test_reading_a_prompt_is_logged_as_reading_its_conversation():
    chat, viewer = record_chat(), signed_in_as("viewer")
    assert "Help the customer" not in viewer.get("/apps/shop/").text
    assert "Help the customer" in viewer.get(Agent.objects.get().get_absolute_url()).text
    entry = AuditEntry.objects.get(action=AuditEntry.Action.READ)
    assert (entry.user_id, entry.conversation_id) == ("u", chat.pk)
