import pytest
from django.db import connection

from tests.support.chats import order_chat
from tests.support.claude import Answer, message
from tests.support.people import signed_in_as


@pytest.fixture
def chat(db):
    """40 turns, of which the first 34 (68 messages) are old enough for a summary."""
    return order_chat()


@pytest.fixture
def operator(db):
    return signed_in_as("operator")


@pytest.fixture
def reply_after(claude, transactional_db):
    """Queue an answer that Claude gives only once `meanwhile` has run, on a connection of its own."""

    def queue(meanwhile, text):
        def answer(request):
            meanwhile()
            connection.close()
            return Answer(message(text, model=request["model"]))

        claude.answers.append(answer)

    return queue
