"""Model calls, and the parts of their requests that are not in the transcript."""

import math
from bisect import bisect_left
from collections.abc import Collection, Iterable, Mapping
from typing import Any, Self

from django.db import models
from django.db.models import Case, F, When
from django.db.models.functions import Coalesce
from django.urls import reverse
from django.utils import timezone

from conversations.context import message_form
from conversations.models.agent import UNNAMED_AGENT
from conversations.models.message import message_key
from conversations.models.prompts import PartTexts
from costs.models.charge import MAIN_AGENT
from ctxkit.fields import OrderedJSONField

MOST_LISTED = 500  # Values in one query.


class ExchangeQuerySet(models.QuerySet["Exchange"]):
    def main(self) -> Self:
        """The calls of the thread that the customer sees."""
        return self.filter(is_main=True)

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
    agent = models.ForeignKey(  # No constraint, which would lock the agent's row for every call.
        "conversations.Agent",
        models.SET_NULL,
        null=True,
        blank=True,
        db_index=False,
        db_constraint=False,
        related_name="exchanges",
    )
    is_main = models.BooleanField(default=True, help_text="Otherwise it is a side call, or a sub-agent's.")
    label = models.BooleanField(null=True, blank=True, help_text="Whether the bot said that it is main.")
    traits = OrderedJSONField(
        null=True, editable=False, help_text="The evidence of its thread. Empty for a call that 0.1.0 stored."
    )
    last = message_key("The request's newest message. For a side call, the transcript's at that time.")
    reply = message_key("Empty for a failed call and for a side call.")
    held = models.JSONField(
        default=list, help_text="Runs of stored messages, as [first serial, last serial]."
    )
    held_count = models.PositiveIntegerField(default=0)
    extra = models.JSONField(
        default=dict,
        blank=True,
        help_text="Fragments: messages `inserted` by index, messages `altered` and `variants` by serial, "
        "and a `side_reply`. With them, what `context.message_form` describes.",
    )
    prompt = OrderedJSONField(
        null=True,
        editable=False,
        help_text="The request's other fields, as pieces. 0.1.0 kept them in the fragment `head`.",
    )
    details = models.JSONField(
        null=True, blank=True, help_text="What the provider said about the prompt that the model saw."
    )
    model = models.CharField(max_length=255, blank=True)
    stop_reason = models.CharField(max_length=50, blank=True)
    latency_ms = models.PositiveIntegerField(null=True, blank=True)
    first_token_ms = models.PositiveIntegerField(null=True, blank=True)
    error = models.JSONField(null=True, blank=True)
    forgot = models.CharField(
        max_length=255, blank=True, help_text="A dropped fact that was missed in this call."
    )
    gateway_outcome = models.CharField(  # noqa: DJ001 (most calls have none, and stay out of its index)
        max_length=20, null=True, blank=True, help_text="What a gateway mode did with the request."
    )
    needs_analysis = models.BooleanField(default=False, editable=False)
    profile_due = models.PositiveIntegerField(
        default=1,
        editable=False,
        help_text="Raised whenever its profile must be made again, and 0 once it is.",
    )
    created_at = models.DateTimeField(default=timezone.now)

    objects = ExchangeQuerySet.as_manager()

    position: int | None
    turn: int | None
    lacked: int | None
    replaced_serial: int | None  # Of its newest message, if an edit has since replaced that.

    class Meta:
        indexes = [
            models.Index(fields=["stop_reason", "conversation"], name="exchange_stop"),
            models.Index(fields=["agent", "id"], name="exchange_of_agent"),
            models.Index(
                fields=["conversation"], condition=models.Q(traits__isnull=True), name="exchange_old_format"
            ),
            models.Index(
                fields=["conversation"], condition=models.Q(needs_analysis=True), name="exchange_due"
            ),
            models.Index(
                fields=["created_at"],
                condition=models.Q(gateway_outcome__isnull=False),
                name="exchange_in_mode",
            ),
            models.Index(
                fields=["created_at", "id"],
                condition=models.Q(profile_due__gt=0),
                name="exchange_profile_due",
            ),
        ]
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
    def agent_name(self) -> str:
        return MAIN_AGENT if self.is_main else self.agent.name if self.agent else UNNAMED_AGENT

    @property
    def has_server_history(self) -> bool:
        """The provider held the history, so the request lacked nothing by leaving it out."""
        return bool(self.details and self.details.get("server_history"))

    @property
    def is_cut(self) -> bool:
        """A tracer cut its messages short, so what the request lacks is no sign that the bot dropped it."""
        return bool(self.details and self.details.get("content_cut"))

    @property
    def lacks_messages(self) -> bool:
        """Whether the model went without an earlier message. It needs `placed`."""
        return (self.lacked or 0) > 0 and not (self.has_server_history or self.is_cut)

    @property
    def fragment_digests(self) -> set[int]:
        lists = (self.extra.get(name, []) for name in ("inserted", "altered", "variants"))
        single = (self.extra[name] for name in ("head", "side_reply") if name in self.extra)
        return {*(digest for pairs in lists for _, digest in pairs), *single}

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

    def forget(self, deleted: Collection[int]) -> None:
        """Take the messages with these serials out of the request. Nothing is saved."""
        serials, inserted = self.serials, dict(self.extra.get("inserted", []))
        indexes = (index for index in range(len(serials) + len(inserted)) if index not in inserted)
        if not (
            gone := [index for index, serial in zip(indexes, serials, strict=False) if serial in deleted]
        ):
            return
        count = self.held_count
        self.hold(serial for serial in serials if serial not in deleted)
        self.held_count = count - len(gone)
        self.drop_versions(deleted)
        shifted = [[index - bisect_left(gone, index), digest] for index, digest in inserted.items()]
        self._set_extra(inserted=shifted, **message_form.without(self.extra, gone))

    def drop_versions(self, serials: Collection[int]) -> None:
        """Make these messages read back as they are stored, whatever form the request had them in."""
        for name in ("altered", "variants"):
            self._set_extra(**{name: [pair for pair in self.extra.get(name, []) if pair[0] not in serials]})

    def _set_extra(self, **changes: Any) -> None:
        self.extra = {name: value for name, value in (self.extra | changes).items() if value}

    def dropped(self, serials_in_order: list[int]) -> list[int]:
        """The positions of the earlier messages that its request lacked. It needs `with_dropped`."""
        if not self.is_main or self.has_server_history or self.is_cut:
            return []
        held = set(self.serials)
        newest = math.inf if self.replaced_serial is None else self.replaced_serial
        earlier = enumerate(serials_in_order[: self.position or 0])
        return [at for at, serial in earlier if serial not in held and serial < newest]

    def request(self) -> dict[str, Any]:
        """The request, put together again."""
        serials = self.serials
        rows = self.conversation.messages.filter(
            serial__range=(min(serials, default=0), max(serials, default=-1))
        )
        stored = {message.serial: {"role": message.role, "content": message.body} for message in rows}
        fragments = self.read_fragments()
        return {**self.head(fragments, PartTexts()), "messages": self.messages(stored, fragments)}

    def read_fragments(self) -> dict[int, Any]:
        wanted = self.fragment_digests
        rows = Fragment.objects.filter(conversation=self.conversation_id)
        few = rows.filter(digest__in=wanted) if len(wanted) <= MOST_LISTED else rows
        return dict(few.values_list("digest", "value"))

    def head(self, fragments: Mapping[int, Any], parts: PartTexts) -> dict[str, Any]:
        """The request without its messages."""
        return (
            dict(fragments.get(self.extra.get("head"), {}))
            if self.prompt is None
            else parts.join(self.prompt)
        )

    def messages(self, stored: Mapping[int, Any], fragments: Mapping[int, Any]) -> list[dict[str, Any]]:
        """The request's messages, less any that an operator has deleted. `stored` is keyed by serial."""
        inserted = dict(self.extra.get("inserted", []))
        versions = dict([*self.extra.get("variants", []), *self.extra.get("altered", [])])
        serials = self.serials
        held = (
            fragments.get(versions[serial]) if serial in versions and serial in stored else stored.get(serial)
            for serial in serials
        )
        sent = [
            fragments.get(inserted[index]) if index in inserted else next(held, None)
            for index in range(len(serials) + len(inserted))
        ]
        contents = [message["content"] if message else "" for message in sent]
        if self.prompt is not None:
            contents = message_form.restore(contents, self.extra)
        return [{**each, "content": content} for each, content in zip(sent, contents, strict=True) if each]


class Fragment(models.Model):
    """A message of a request that the transcript does not have in that form. Each is stored once."""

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
