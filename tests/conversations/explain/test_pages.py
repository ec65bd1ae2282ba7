from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from conversations.analysis import profiling, releases
from conversations.analysis.flags import checking
from conversations.explain import comparison
from conversations.models import CacheMiss, Exchange, PromptVersion
from ctxadmin.models import AuditEntry
from tests.support.cache_bots import PROMPT, Bot, made_up_chats, record
from tests.support.people import signed_in_as

pytestmark = pytest.mark.django_db

CHATS = made_up_chats(10, turns=(2, 2))
PAGES = ["/costs/cache/", "/costs/tokens/", "/costs/releases/"]


def traffic(app="shop", chats=CHATS):
    """A sound bot, whose release of yesterday put the time in its prompt, slowed it and made it refuse."""
    yesterday = timezone.localtime().replace(hour=9, minute=0) - timedelta(days=1)
    before = Bot(app, start=yesterday - timedelta(days=3)).calls(chats)
    after = Bot(app, "time in the prompt", prompt=f"{PROMPT}\nNever <b>refund</b>.", start=yesterday).calls(
        chats
    )
    for call in after:
        call |= {"session_id": f"later {call['session_id']}", "latency_ms": 1800}
        call["response"]["stop_reason"] = "refusal"
    record(before + after)
    profiling.catch_up(seconds=60)
    checking.catch_up(60)
    return list(PromptVersion.objects.filter(app=app).order_by("first_seen"))


def test_a_break_leads_from_the_overview_to_its_evidence_its_call_and_its_release(admin_client):
    _, new = traffic()
    [item] = [each for each in admin_client.get("/").context["attention"] if "cache" in each.title]
    assert item.title == "shop is losing money to cache misses"
    assert "when its prompt began to change between calls" in item.cause

    page = admin_client.get(item.url)
    [(finding, example, _)] = page.context["findings"]
    assert item.url.endswith(f"#{finding.anchor}")
    assert "Line 1 of the system prompt differs." in page.text
    assert [each["text"] for each in page.context["figure"]["layout"]["annotations"]] == ["v2"]

    call = admin_client.get(f"/conversations/{example.call.conversation_id}/calls/{example.call.pk}/").text
    assert "Cache miss: the system prompt changes between calls" in call
    assert "Tool definitions" in call
    assert new.get_absolute_url() in call

    version = admin_client.get(new.get_absolute_url()).text
    assert "<ins>Never &lt;b&gt;refund&lt;/b&gt;." in version

    app = admin_client.get("/apps/shop/").text
    assert all(text in app for text in (finding.wording.title, "Sent and never used", new.get_absolute_url()))
    assert admin_client.get("/costs/").context["figure"]["layout"]["annotations"]
    assert AuditEntry.objects.filter(
        action="read", detail="GET /costs/cache/", conversation_id=example.call.conversation_id
    )


def test_two_versions_are_compared():
    _, version = traffic()
    new, old = releases.of_agent(version)

    rows = {row.label: row for row in comparison.rows(old, new)}

    assert rows["Median latency"][1:] == ("900 ms", "1.8 s", "+100%", "worse")
    assert rows["Flag: Refused"][1:] == ("0.0% (0 of 10)", "100.0% (10 of 10)", "+100.0 points", "worse")
    assert rows["Cost a conversation"].verdict == rows["Prompt read from the cache"].verdict == "worse"
    assert rows["Failed calls"].verdict == ""


def test_a_version_whose_calls_all_failed_has_no_known_size():
    [call] = Bot("shop").calls(made_up_chats(1, turns=(1, 1)))
    record([call | {"response": None, "error": {"status": 400}}])
    profiling.catch_up(seconds=60)
    [release] = releases.of_agent(PromptVersion.objects.get())
    assert {row.label: row.after for row in comparison.rows(None, release)}["Prompt tokens a call"] == "—"


def test_few_conversations_get_no_verdict():
    _, version = traffic(chats=CHATS[:3])
    new, old = releases.of_agent(version)
    assert {row.verdict for row in comparison.rows(old, new)} == {""}


def test_finance_sees_the_amounts_and_no_text():
    _, version = traffic(chats=CHATS[:2])
    charge = Exchange.objects.get(pk=CacheMiss.objects.last().profile.exchange_id).charge
    finance = signed_in_as("finance")

    pages = [finance.get(path) for path in [*PAGES, version.get_absolute_url(), charge.get_absolute_url()]]

    assert {page.status_code for page in pages} == {200}
    assert "The system prompt changes between calls" in pages[0].text
    assert not any(text in page.text for page in pages for text in ("Current time", "refund", "find_booking"))


def test_more_calls_take_no_more_queries(admin_client):
    def queries(app, chats):
        _, version = traffic(app, chats)
        paths = [*(f"{path}?app={app}" for path in PAGES), version.get_absolute_url()]
        for path in paths:
            admin_client.get(path)
        with CaptureQueriesContext(connection) as made:
            for path in paths:
                admin_client.get(path)
        return len([each for each in made if "auditentry" not in each["sql"]])

    assert queries("small", CHATS[:3]) == queries("large", CHATS)


@pytest.mark.parametrize("path", PAGES)
def test_an_empty_page_says_why_it_is_empty(admin_client, path, monkeypatch):
    assert "No calls yet" in admin_client.get(path).text
    calls = Bot("shop", start=timezone.now() - timedelta(days=1)).calls(CHATS[:2])
    record([{**call, "request": None} for call in calls[:1]])
    assert "No requests to look at" in admin_client.get(path).text
    record(calls[1:])
    monkeypatch.setattr(profiling, "BATCH", 1)
    assert "3 of these calls are still being analysed" in admin_client.get(path).text
    assert admin_client.get(f"{path}?model=x").status_code == 400


def test_a_version_is_compared_only_with_its_own_agents(admin_client):
    (old, new), (other, _) = traffic(chats=CHATS[:2]), traffic("other", CHATS[:2])
    assert admin_client.get(old.get_absolute_url(), {"against": new.pk}).context["old"].version == new
    assert admin_client.get(old.get_absolute_url(), {"against": other.pk}).status_code == 404
