"""Filtering and grouping conversations by tag."""

import pytest

from conversations import filters
from conversations.deletion import delete_conversations
from conversations.lab.selection import describe
from conversations.models import Conversation, ConversationTag
from tests.costs.test_tags import table
from tests.support.chats import saved_chat
from tests.support.stored import tables_holding

pytestmark = pytest.mark.django_db


@pytest.fixture
def chats():
    one, two, three = (saved_chat(*said, title=said[0]) for said in (["One", "Yes"], ["Two"], ["Three"]))
    pairs = [
        (one.pk, {"tenant": "acme", "feature": "=search"}),
        (one.pk, {"tenant": "acme", "feature": "<b>billing"}),
        (two.pk, {"tenant": "acme"}),
    ]
    ConversationTag.objects.add(pairs)
    ConversationTag.objects.add(pairs)
    return one, two, three


@pytest.mark.parametrize("few", [1, 500])
@pytest.mark.parametrize(
    ("tags", "titles"),
    [
        (["tenant:acme"], ["Two", "One"]),
        (["tenant:acme", "feature:=search"], ["One"]),
        (["feature"], ["One"]),
        (["tenant:ACME"], []),
    ],
)
def test_the_list_the_api_and_the_csv_take_the_same_tags(
    admin_client, api, chats, monkeypatch, few, tags, titles
):
    monkeypatch.setattr(filters, "FEW", few)
    query = {"tag": tags}
    assert [
        row.conversation.title for row in admin_client.get("/conversations/", query).context["rows"]
    ] == titles
    assert [item["title"] for item in api.get("/conversations", query).json()["items"]] == titles
    assert [row[4] for row in table(admin_client.get("/conversations/list.csv", query))[1:]] == titles


def test_a_conversation_shows_every_tag_that_its_calls_had(admin_client, api, chats):
    tags = {"feature": ["<b>billing", "=search"], "tenant": ["acme"]}
    assert api.get(f"/conversations/{chats[0].pk}").json()["tags"] == tags
    page = admin_client.get(chats[0].get_absolute_url()).text
    assert '?tag=tenant:acme">tenant: acme</a>' in page
    assert " and 1 more" in page
    assert "<b>billing" not in page
    [_, row] = table(admin_client.get("/conversations/list.csv?tag=feature"))
    assert row[-1] == '{"feature": ["<b>billing", "=search"], "tenant": ["acme"]}'


@pytest.mark.parametrize("limit", [1, 2, 10])
@pytest.mark.parametrize(
    ("query", "right"),
    [
        ({"group_by": "tag:tenant"}, [("", 1, 1), ("acme", 2, 3)]),
        ({"group_by": "tag:feature"}, [("", 2, 2), ("<b>billing", 1, 2), ("=search", 1, 2)]),
        ({"group_by": "tag:tenant", "tag": "feature"}, [("acme", 1, 2)]),
        ({"group_by": "tag:tenant", "q": "two"}, [("acme", 1, 1)]),
    ],
)
def test_groups_count_the_conversations_that_pass_the_filters(api, chats, limit, query, right):
    found, cursor = [], ""
    while cursor is not None:
        page = api.get("/conversation-groups", query | {"limit": limit, "cursor": cursor}).json()
        found += [(item["key"], item["conversations"], item["messages"]) for item in page["items"]]
        cursor = page["next"]
    assert found == right


def test_the_groups_page_leads_to_each_values_conversations(admin_client, chats):
    page = admin_client.get("/conversations/groups/", {"key": "feature", "tag": "tenant:acme"})
    (_, no_link), (_, link), _ = page.context["rows"]
    assert no_link is None
    assert "<b>billing" not in page.text
    assert [row.conversation for row in admin_client.get(link).context["rows"]] == [chats[0]]
    assert table(admin_client.get("/conversations/groups.csv?key=feature"))[-1] == [
        "'=search",
        "1",
        "2",
        "0",
        "",
    ]


def test_a_malformed_tag_is_refused(admin_client, api, chats):
    assert "key:value, or a key alone" in admin_client.get("/conversations/list.csv?tag=a:", follow=True).text
    assert admin_client.get("/conversations/groups/?tag=a:").status_code == 400
    assert api.get("/conversations?tag=a:").status_code == 422
    assert api.get("/conversation-groups?group_by=tenant").status_code == 422


def test_a_tag_goes_with_its_conversation_and_no_lab_run_keeps_it(chats):
    chosen = filters.ConversationFilter({"tag": "tenant:acme"})
    assert (chosen.qs.count(), describe(chosen)) == (2, "A tag")
    delete_conversations(Conversation.objects.all())
    assert tables_holding("acme") == set()
