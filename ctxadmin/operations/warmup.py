"""Gets a web process ready, so that a bot's first call is as quick as the rest."""

import gc

from django.urls import reverse

from conversations.context import count_text
from conversations.models.conversation import DEFAULT_MODEL
from costs.pricing import context_window

# Allocations between collections. At Python's few hundred, one batch of spans is walked many times over.
YOUNG_OBJECTS = 50_000


def warm_up() -> None:
    """Load the routes, the tokenizer and the list prices, and keep the garbage collector off them."""
    reverse("conversations:list")
    count_text("warm")
    context_window(DEFAULT_MODEL)
    gc.freeze()
    gc.set_threshold(YOUNG_OBJECTS)
