"""Reviewers' work in exports, erasure and retention."""

from datetime import timedelta

import pytest
from django.core.management import call_command
from django.utils import timezone

from conversations.analysis.tasks import flag_conversations
from conversations.deletion import delete_conversations
from conversations.models import Conversation, Flag, Question, SavedFilter
from ctxadmin.privacy import retention
from tests.conversations.review.chats import failed_lookup, flags, post
from tests.support.stored import tables_holding

USER = "zq-customer"


@pytest.fixture
def reviewed(api, admin_user):
    pk = post(api, [*failed_lookup(), "Get me a human"], user_id=USER)
    api.post(f"/conversations/{pk}/feedback", {"score": 0, "name": "thumbs", "comment": "XQZVJ is upset"})
    flag_conversations()
    chat = Conversation.objects.get()
    first = chat.messages.current()[0]
    chat.flags.filter(kind="tool_error").update(resolved_at=timezone.now(), resolved_by="admin")
    chat.flags.filter(kind="wants_human").update(assignee=admin_user)
    chat.notes.create(text="Call XQZVJ back", author="admin", message=first)
    chat.review_labels.create(text="xqzvj", author="admin")
    question = Question.objects.create(text="Is XQZVJ upset?", model="m", author="admin")
    chat.answers.create(question=question, verdict="yes", reason="XQZVJ says so.", message=first)
    SavedFilter.objects.create(
        name="Theirs", page="conversations:list", query=f"user={USER}", owner=admin_user
    )
    return chat


def test_an_export_brings_it_all_back_and_a_second_import_adds_nothing(api, reviewed, tmp_path):
    def exported():
        call_command("export_conversations", tmp_path / "all.jsonl")
        return (tmp_path / "all.jsonl").read_text()

    before, found = exported(), flags(api, reviewed.pk)
    assert before.count("XQZVJ") == 4
    delete_conversations(Conversation.objects.all())
    for _ in range(2):
        call_command("import_conversations", tmp_path / "all.jsonl")
        assert flags(api, reviewed.pk) == found
        assert exported() == before
    assert [flag.kind for flag in Flag.objects.open().filter(assignee=None)] == ["bad_feedback"]


def test_erasure_leaves_none_of_it(api, reviewed):
    assert len(tables_holding("XQZVJ")) >= 4
    api.post(f"/users/{USER}/erase")
    assert tables_holding("XQZVJ") == tables_holding("xqzvj") == tables_holding(USER) == set()


def test_retention_leaves_none_of_it(reviewed):
    Conversation.objects.update(last_updated=timezone.now() - timedelta(days=40))
    retention.apply(30)
    assert tables_holding("XQZVJ") == tables_holding(USER) == set()
