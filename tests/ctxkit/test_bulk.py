import pytest
from django.db import IntegrityError, transaction
from django.forms import model_to_dict

from conversations.models import Conversation, Exchange, Message
from ctxkit import bulk

pytestmark = pytest.mark.django_db

AWKWARD = ["", "\\N", "\\.", "a\tb\nc\rd\\", "'\"%s", "订单 🙂"]


@pytest.fixture(params=[1, 10])
def texts(request):
    return AWKWARD * request.param


def test_rows_read_back_as_they_were_given(texts):
    conversation = Conversation.objects.create(user_id="u")
    messages = [
        Message(
            conversation=conversation,
            position=position,
            content=text,
            content_blocks=[{"z": text, "a": None}] if text else None,
            metadata={text: [text]},
        )
        for position, text in enumerate(texts)
    ]
    bulk.insert(messages)
    assert list(map(model_to_dict, conversation.messages.current())) == list(map(model_to_dict, messages))
    assert conversation.messages.filter(content_blocks__isnull=True).count() == texts.count("")


def test_rows_get_their_ids_and_can_be_saved_again(texts):
    conversation = Conversation.objects.create(user_id="u")
    calls = [Exchange(conversation=conversation, model=text) for text in texts]
    bulk.insert(calls)
    calls[0].save()
    later = Exchange.objects.create(conversation=conversation)
    assert list(Exchange.objects.order_by("pk")) == [*calls, later]


def test_a_refusal_is_djangos_own_error(texts):
    with pytest.raises(IntegrityError), transaction.atomic():
        bulk.insert([Conversation(user_id="u", session_id="same") for _ in texts])
    assert not Conversation.objects.exists()
