from datetime import timedelta
from itertools import count

import pytest
from django.utils import timezone

from conversations.context import text_of
from tests.support.chats import saved_chat
from tests.support.people import signed_in_as


@pytest.fixture
def operator(db):
    return signed_in_as("operator")


@pytest.fixture
def past(api, run_jobs):
    """Stores a conversation, a day after the one before, and reads it into memory."""
    days = count(-30)

    def store(*said, reply="Noted.", **fields):
        at = timezone.now() + timedelta(days=next(days))
        chat = saved_chat(
            *({"content": text, "created_at": at} for each in said for text in (each, reply)), **fields
        )
        api.post(f"/conversations/{chat.pk}/memory")
        run_jobs()
        return chat

    return store


@pytest.fixture
def sent(api):
    """All that a context says, in a new conversation unless one is given."""

    def fetch(message, chat=None, **settings):
        body = {"message": message, "user_memory": True, **settings}
        response = api.post(f"/conversations/{(chat or saved_chat()).pk}/context", body)
        assert response.status_code == 200, response.json()
        request = response.json()["request"]
        parts = [request.get("system", ""), *(each["content"] for each in request["messages"])]
        return "\n".join(map(text_of, parts))

    return fetch


@pytest.fixture
def listed(api):
    return lambda user="u", **query: [
        each["text"] for each in api.get(f"/users/{user}/memory", query).json()["items"]
    ]
