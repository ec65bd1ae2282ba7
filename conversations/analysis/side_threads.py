"""What the requests of a sub-agent lacked from its own thread."""

from collections.abc import Hashable

from conversations.models import Conversation, Exchange


def dropped(conversation: Conversation) -> dict[int, list[int]]:
    """By exchange id: the positions, in the call's own thread, of the earlier messages that it left out."""
    threads: dict[int | None, list[Hashable]] = {}  # Each as far as a reply, by that reply's digest.
    found = {}
    calls = conversation.exchanges.filter(is_main=False, traits__isnull=False).order_by("created_at", "pk")
    for call in calls.only("conversation", "traits", "held", "extra", "details"):
        reply, carried, *_ = call.traits
        sent, earlier = _messages(call), threads.get(carried[0], []) if carried else []
        # A request that has room for all of it has at most sent a message in another form.
        if len(sent) <= len(earlier) and not call.has_server_history:
            held = set(sent)
            found[call.pk] = [at for at, message in enumerate(earlier[:-1]) if message not in held]
            sent = [*earlier[:-1], *sent[-2:]]
        threads[reply] = [*sent, ("fragment", call.extra.get("side_reply"))]
    return found


def _messages(call: Exchange) -> list[Hashable]:
    inserted, serials = dict(call.extra.get("inserted", [])), call.serials
    stored = iter(serials)
    return [
        ("fragment", inserted[index]) if index in inserted else ("message", next(stored))
        for index in range(len(serials) + len(inserted))
    ]
