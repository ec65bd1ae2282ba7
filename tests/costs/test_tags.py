"""Spend by agent and by tag."""

import csv
import html
import io
import itertools
import random
import re
from collections import defaultdict
from decimal import Decimal

import pytest

from costs import ledger
from costs.models import Charge
from costs.views import groups
from ctxadmin.privacy import erasure, retention
from tests.costs.books import MODEL, assert_balanced, charge, spend
from tests.support.people import signed_in_as
from tests.support.stored import tables_holding

pytestmark = pytest.mark.usefixtures("db", "clock")

FILTERS = [
    ("user_id", "ada"),
    ("app", "shop"),
    ("model", MODEL),
    ("agent", "guardrail"),
    ("tag", "tenant:acme"),
    ("tag", "feature:https://a:1"),
    ("tag", "feature"),
    ("from", "2026-12-22"),
]
GROUPINGS = ["user", "app", "model", "agent", "tag:tenant", "tag:feature", "tag:unused"]


@pytest.fixture
def charges():
    chance = random.Random(1)
    tags = {"tenant": ["acme", "acme", "globex", ""], "feature": ["https://a:1", "search"]}
    made = [
        charge(
            str(chance.randrange(1, 4)),
            chance.choice(["ada", "bob"]),
            chance.randrange(2),
            app=chance.choice(["shop", ""]),
            model=chance.choice([MODEL, MODEL, "house"]),
            agent=chance.choice(["main", "guardrail"]),
            tags={key: chance.choice(values) for key, values in tags.items() if chance.random() < 0.7},
        )
        for _ in range(120)
    ]
    return [result.charge for result in ledger.record(made)]


def passes(call, name, wanted):
    if name == "tag":
        key, _, value = wanted.partition(":")
        return call.tags.get(key) == value if value else bool(call.tags.get(key))
    return str(call.day) >= wanted if name == "from" else getattr(call, name) == wanted


def group_of(call, group_by):
    if group_by.startswith("tag:"):
        return call.tags.get(group_by[4:], "")
    return getattr(call, "user_id" if group_by == "user" else group_by)


def table(response):
    return list(csv.reader(io.StringIO(b"".join(response.streaming_content).decode("utf-8-sig"))))


@pytest.mark.parametrize("group_by", GROUPINGS)
def test_any_filters_with_any_grouping_give_the_sums_of_the_matching_calls(api, charges, group_by):
    for filters in [(), *itertools.combinations(FILTERS, 1), *itertools.combinations(FILTERS, 2), FILTERS]:
        right = defaultdict(lambda: [0, 0])
        for call in charges:
            if all(passes(call, *each) for each in filters):
                right[group_of(call, group_by)][0] += Decimal(call.cost_nanos or 0) / 10**9
                right[group_of(call, group_by)][1] += 1
        answer = api.get("/spend", [*filters, ("group_by", group_by)]).json()
        found = {group["key"]: [Decimal(group["cost_usd"]), group["calls"]] for group in answer["groups"]}
        assert (found, len(answer["groups"])) == (right, len(right)), filters
        assert Decimal(answer["total_usd"]) == sum(cost for cost, _ in right.values())
        assert answer["calls"] == sum(calls for _, calls in right.values())


@pytest.mark.parametrize("untagged", ["0.5", "2", "3", "9"])
@pytest.mark.parametrize("limit", [1, 2, 3])
def test_pages_of_groups_hold_each_once_with_the_most_expensive_first(api, untagged, limit):
    ledger.record([*(charge(str(n), tags={"tenant": f"t{n}"}) for n in range(1, 6)), charge(untagged)])
    whole, pages, cursor = api.get("/spend?group_by=tag:tenant").json()["groups"], [], ""
    while cursor is not None:
        page = api.get("/spend", {"group_by": "tag:tenant", "limit": limit, "cursor": cursor}).json()
        pages, cursor = [*pages, *page["groups"]], page["next"]
    assert pages == whole
    assert [Decimal(group["cost_usd"]) for group in whole] == sorted([1, 2, 3, 4, 5, Decimal(untagged)])[::-1]


def test_spend_that_is_not_grouped_has_no_groups(api):
    assert set(api.get("/spend").json()) == {"total_usd", "calls", "unpriced_calls", "time_zone", "days"}


def test_a_key_may_hold_a_colon(api):
    spend(tags={"org:id": "7"}), spend(tags={"org": "other"})
    assert api.get("/spend", {"tag": "org:id:7"}).json()["calls"] == 1
    assert {group["key"] for group in api.get("/spend?group_by=tag:org:id").json()["groups"]} == {"7", ""}


@pytest.mark.parametrize(
    "query",
    [
        {"group_by": "tenant"},
        {"group_by": "tag:"},
        {"tag": "tenant:"},
        {"tag": ":acme"},
        {"tag": "k:" + "v" * 256},
        {"tag": [f"k:{n}" for n in range(11)]},
    ],
)
def test_a_malformed_filter_or_grouping_is_refused(api, admin_client, query):
    assert api.get("/spend", query).status_code == 422
    assert admin_client.get("/costs/groups/", query).status_code == 400


def test_own_calls_have_an_agent_of_their_own(api):
    spend(), spend("2", purpose="summary")
    assert [group["key"] for group in api.get("/spend?group_by=agent").json()["groups"]] == [
        "ctxadmin-summary",
        "main",
    ]


@pytest.mark.parametrize("path", ["", "users/ada/", "users/", "calls/", "groups/"])
def test_every_page_and_its_links_keep_the_agent_and_the_tags(admin_client, charges, path):
    query = {"agent": "guardrail", "tag": ["tenant:acme", "feature:search"], "by": "agent"}
    filters = [("agent", "guardrail"), *(("tag", text) for text in query["tag"])]
    filters += [("user_id", "ada")] if "ada" in path else []
    matching = [call for call in charges if all(passes(call, *each) for each in filters)]
    response = admin_client.get(f"/costs/{path}", query)
    if path == "calls/":
        shown = len(response.context["calls"])
    elif path == "users/":
        shown = sum(row.sums.calls for row in response.context["map"].rows)
    else:
        shown = response.context["total"].calls
    assert shown == len(matching) > 0
    assert "agent=guardrail&amp;tag=tenant%3Aacme&amp;tag=feature%3Asearch" in response.text


def test_the_groups_page_is_paged_and_leads_to_each_values_spend(admin_client, monkeypatch):
    monkeypatch.setattr(groups, "PAGE_SIZE", 2)
    spend("3", tags={"tenant": "<b>a&b</b>"}), spend("2"), spend("1", tags={"tenant": "c"})
    assert "group_by=tag:tenant" in admin_client.get("/costs/").text
    first, second = (
        admin_client.get("/costs/groups/", {"group_by": "tag:tenant", "page": n}) for n in (1, 2)
    )
    assert [group.key for page in (first, second) for group, _ in page.context["rows"]] == [
        "<b>a&b</b>",
        "",
        "c",
    ]
    assert "<b>a" not in first.text
    link = html.unescape(re.search(r'href="([^"]+)">&lt;b&gt;', first.text)[1])
    assert admin_client.get(link).context["total"].cost_nanos == 3 * 10**9


def test_csv_files_have_agents_and_tags_as_text(admin_client):
    spend("2", agent="=title", tags={"tenant": "=1+1", "id": "1"})
    spend("1", agent="=title", tags={"tenant": "=1+1", "id": "2"}), spend(model="house")
    assert table(admin_client.get("/costs/groups.csv?group_by=tag:tenant")) == [
        ["tag:tenant", "calls", "unpriced_calls", "cost_usd"],
        ["'=1+1", "2", "0", "3"],
        ["", "1", "1", ""],
    ]
    [_, day] = table(admin_client.get("/costs/spend.csv", {"tag": "tenant:=1+1"}))
    assert day[-4:] == ["2", "0", "3", "'=title"]
    [_, call] = table(admin_client.get("/costs/calls.csv", {"tag": "id:2"}))
    assert call[-3:] == ["1", "'=title", '{"id": "2", "tenant": "=1+1"}']


def test_finance_sees_spend_by_tag_but_not_conversations_by_tag():
    finance = signed_in_as("finance")
    assert finance.get("/costs/groups/").status_code == 200
    for path in ("groups/", "groups.csv", "list.csv"):
        assert finance.get(f"/conversations/{path}").status_code == 403


@pytest.mark.parametrize(
    "forget", [lambda: erasure.erase("ada", actor="x", how=""), lambda: retention.apply(1)]
)
@pytest.mark.parametrize("kept", [[], ["tenant"]])
def test_anonymised_spend_keeps_only_the_tags_that_the_operator_named(
    api, settings, monkeypatch, forget, kept
):
    monkeypatch.setattr(ledger, "BATCH", 2)
    settings.KEPT_TAGS = kept
    ledger.record([charge(days_ago=40, tags={"tenant": "acme", "email": "a@example.com"}) for _ in range(3)])
    spend("5", "bob", tags={"tenant": "acme"})
    forget()
    assert tables_holding("a@example.com") == set()
    assert api.get("/spend?tag=tenant:acme").json()["total_usd"] == ("8" if kept else "5")
    assert Charge.objects.values("user_id").distinct().count() == 2
    assert_balanced()


def test_the_longest_labels_and_tags_fit_every_index():
    chance = random.Random(0)
    texts = ["".join(chr(chance.randrange(0x20000, 0x2A000)) for _ in range(255)) for _ in range(5)]
    spend(user_id=texts[0], app=texts[1], agent=texts[2], tags={texts[3]: texts[4]})
    assert_balanced()
