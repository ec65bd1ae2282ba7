"""Model calls, and the parts of their requests that are not in the transcript."""

import math
from collections.abc import Iterable
from typing import Any, Self

from django.db import models
from django.db.models import Case, F, When
from django.db.models.functions import Coalesce
from django.urls import reverse
from django.utils import timezone

from ctxkit.fields import OrderedJSONField


def _message_key(help_text: str) -> Any:
    """No index and no constraint, which every call would pay for: exchanges are found by conversation."""
    return models.ForeignKey(
        "conversations.Message",
        models.DO_NOTHING,
        null=True,
        blank=True,
        db_index=False,
        db_constraint=False,
        related_name="+",
        help_text=help_text,
    )


class ExchangeQuerySet(models.QuerySet["Exchange"]):
    def placed(self) -> Self:
        """With where each stands in its conversation, and how many earlier messages its request lacked."""
        return self.annotate(
            position=F("last__position"),
            turn=F("last__turn"),
            lacked=F("last__position") + 1 - F("held_count"),
        )

    def with_dropped(self) -> Self:
        return self.placed().annotate(replaced_serial=Case(When(last__superseded=True, then="last__serial")))

    def first_miss(self) -> "Exchange | None":
        """The first call in which a dropped fact was missed."""
        misses = self.placed().filter(last__superseded=False).exclude(forgot="")
        return misses.select_related("charge").order_by("last__position").first()

    def in_order(self) -> Self:
        """By their place in the conversation, since a call may arrive late and name no time."""
        return self.annotate(place=Coalesce("last__position", 0)).order_by("place", "created_at", "id")


class Exchange(models.Model):
    """One model call in a conversation: what its request held, and its reply or its error."""

    conversation = models.ForeignKey("conversations.Conversation", models.CASCADE, related_name="exchanges")
    charge = models.OneToOneField("costs.Charge", models.SET_NULL, null=True, blank=True, related_name="+")
    failure_key = models.CharField(  # noqa: DJ001 (unique only where there is one)
        max_length=255, null=True, blank=True, help_text="Knows a repeat of a call that has no charge."
    )
    last = _message_key("The request's newest message.")
    reply = _message_key("Empty for a failed call.")
    held = models.JSONField(
        default=list, help_text="Runs of stored messages, as [first serial, last serial]."
    )
    held_count = models.PositiveIntegerField(default=0)
    extra = models.JSONField(
        default=dict,
        blank=True,
        help_text="Fragments: `head`, messages `inserted` by index, and messages `altered` by serial.",
    )
    model = models.CharField(max_length=255, blank=True)
    stop_reason = models.CharField(max_length=50, blank=True)
    latency_ms = models.PositiveIntegerField(null=True, blank=True)
    error = models.JSONField(null=True, blank=True)
    forgot = models.CharField(
        max_length=255, blank=True, help_text="A dropped fact that was missed in this call."
    )
    created_at = models.DateTimeField(default=timezone.now)

    objects = ExchangeQuerySet.as_manager()

    position: int | None
    turn: int | None
    lacked: int | None
    replaced_serial: int | None  # Of its newest message, if an edit has since replaced that.

    class Meta:
        indexes = [models.Index(fields=["stop_reason", "conversation"], name="exchange_stop")]
        constraints = [
            models.UniqueConstraint(
                fields=["failure_key"], condition=models.Q(failure_key__isnull=False), name="one_failed_call"
            )
        ]

    def __str__(self) -> str:
        return f"Call at {self.created_at:%Y-%m-%d %H:%M:%S}"

    def get_absolute_url(self) -> str:
        """Its place on the context map. It needs `placed`.

        A fact that it missed is in the Find box, and the strategies get as much room as it took.
        """
        query = {"upto": (self.position or 0) + 1, "strategy": "sent", "call": self.pk}
        if self.forgot:
            query["find"] = self.forgot
            if self.charge and self.charge.prompt_tokens:
                query["token_budget"] = self.charge.prompt_tokens
        return reverse("contextmap:index", args=[self.conversation_id], query=query)

    @property
    def serials(self) -> list[int]:
        return [serial for first, last in self.held for serial in range(first, last + 1)]

    def hold(self, serials: Iterable[int]) -> None:
        self.held, self.held_count = [], 0
        for serial in serials:
            if self.held and self.held[-1][1] == serial - 1:
                self.held[-1][1] = serial
            else:
                self.held.append([serial, serial])
            self.held_count += 1

    def dropped(self, serials_in_order: list[int]) -> list[int]:
        """The positions of the earlier messages that its request lacked. It needs `with_dropped`."""
        held = set(self.serials)
        newest = math.inf if self.replaced_serial is None else self.replaced_serial
        earlier = enumerate(serials_in_order[: self.position or 0])
        return [at for at, serial in earlier if serial not in held and serial < newest]

    def request(self) -> dict[str, Any]:
        """The request, put together again. Its messages have the cache markers that they first came with."""
        inserted, altered = self.extra.get("inserted", []), dict(self.extra.get("altered", []))
        wanted = [self.extra.get("head", 0), *dict(inserted).values(), *altered.values()]
        fragments = dict(self.conversation.fragments.filter(digest__in=wanted).values_list("digest", "value"))
        serials = self.serials
        rows = self.conversation.messages.filter(
            serial__range=(min(serials, default=0), max(serials, default=-1))
        )
        stored = {message.serial: {"role": message.role, "content": message.body} for message in rows}
        stored |= {serial: fragments[digest] for serial, digest in altered.items()}
        messages = [stored[serial] for serial in serials if serial in stored]
        for index, digest in inserted:
            messages.insert(index, fragments[digest])
        return {**fragments.get(wanted[0], {}), "messages": messages}


class Fragment(models.Model):
    """A system prompt with its tools and settings, or a message that the bot made up. Each is stored once."""

    conversation = models.ForeignKey(
        "conversations.Conversation", models.CASCADE, related_name="fragments", db_index=False
    )
    digest = models.BigIntegerField()
    value = OrderedJSONField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["conversation", "digest"], name="one_of_each_fragment")
        ]

    def __str__(self) -> str:
        return f"Fragment {self.pk}"
