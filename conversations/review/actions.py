"""What a reviewer does. Each step adds a row or changes only what is still as the reviewer saw it."""

from collections.abc import Iterable

from django.contrib.auth.models import Permission, User
from django.core.exceptions import ValidationError
from django.db.models import Q, QuerySet
from django.utils import timezone

from conversations.context import mask
from conversations.models import Conversation, Flag, Probe, ReviewLabel
from ctxkit.errors import Refused

PROBE_LENGTH = 500


def reviewers() -> QuerySet[User]:
    may_review = Permission.objects.filter(content_type__app_label="conversations", codename="change_flag")
    people = User.objects.filter(Q(is_superuser=True) | Q(groups__permissions__in=may_review), is_active=True)
    return people.distinct().order_by("username")


def like(conversation: Conversation, newest: Iterable[Flag]) -> QuerySet[Flag]:
    """These flags and the earlier ones of their groups. One that came after the page was drawn stays out."""
    seen = Q(pk__in=[])
    for flag in newest:
        seen |= Q(kind=flag.kind, subject=flag.subject, pk__lte=flag.pk)
    return conversation.flags.filter(seen)


def resolve(flags: QuerySet[Flag], reviewer: User) -> int:
    return flags.filter(resolved_at=None).update(resolved_at=timezone.now(), resolved_by=reviewer.username)


def reopen(flags: QuerySet[Flag]) -> None:
    flags.update(resolved_at=None, resolved_by="")


def assign(conversation: Conversation, assignee: User | None, *, was: int | None) -> None:
    """Give its open flags to someone, unless another reviewer has done so since `was` was read."""
    flags = conversation.flags.open()
    flags.filter(Q(assignee=was) | Q(assignee=None)).update(assignee=assignee)
    if taken := flags.exclude(assignee=assignee).exclude(assignee=None).select_related("assignee").first():
        raise Refused(f"It has just been assigned to {taken.assignee}, and stays so.", status=409)


def add_labels(conversation: Conversation, texts: Iterable[str], reviewer: User) -> None:
    labels = [
        ReviewLabel(conversation=conversation, text=text, author=reviewer.username)
        for text in map(ReviewLabel.normalised, texts)
        if text
    ]
    ReviewLabel.objects.bulk_create(labels, ignore_conflicts=True)


def make_probe(flag: Flag) -> Probe:
    """A probe that asks what the customer asked, and expects the fact that the bot had lost."""
    fact = flag.exchange.forgot if flag.exchange else ""
    if not fact:
        raise Refused("This flag no longer names a fact.", status=409)
    asked = " ".join(mask(flag.message.content[: 4 * PROBE_LENGTH]).split()) if flag.message else ""
    # A customer who types the fact again would give the answer away.
    if not asked or len(asked) > PROBE_LENGTH or fact.casefold() in asked.casefold():
        asked = "Which numbers, codes and addresses have I given you?"
    probe = Probe(conversation=flag.conversation, question=asked, keywords=fact)
    if known := flag.conversation.probes.filter(question=asked, keywords=fact).first():
        return known
    try:
        probe.full_clean()
    except ValidationError as error:
        raise Refused(" ".join(error.messages), status=409) from None
    probe.save()
    return probe
