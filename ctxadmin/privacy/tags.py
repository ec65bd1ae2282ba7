"""Tags whose value is a user's id.

Such a tag is the user's, unless other users have it too: user 42 is not tenant 42. A key in `USER_TAGS` is
known to hold user ids, so its tag is the user's whoever has it.
"""

from collections.abc import Collection, Iterator
from urllib.parse import unquote

from django.conf import settings
from django.db.models import Q, QuerySet

from conversations.models import ConversationTag
from costs import ledger, totals
from costs.converters import LinkedText
from costs.models import Budget, Charge, PendingCheck, Refusal, Tag, TaggedSpend
from ctxadmin.models import AuditEntry
from ctxadmin.models.audit import MAX_DETAIL_LENGTH, pseudonym
from ctxkit import locks, slices

_BUDGET_PATH = "/budgets/tags/"


class UserIdTags:
    """The tags that name one user, and what is stored under them."""

    def __init__(self, user_id: str) -> None:
        self.user_id = user_id
        self.shared_keys = _keys_that_others_have(user_id) if user_id else []
        self._theirs = Q(tag_value=user_id) & ~Q(tag_value="") & ~Q(tag_key__in=self.shared_keys)

    def budgets(self) -> QuerySet[Budget]:
        return Budget.objects.filter(self._theirs)

    def calls_of_others(self) -> QuerySet[Charge]:
        tags = Tag.objects.filter(key__in=settings.USER_TAGS, value=self.user_id)
        return Charge.objects.filter(tag_set__in=tags.values("tag_set")).exclude(user_id=self.user_id)

    def exist(self) -> bool:
        """Whether any is stored, though the user may have no call and no budget."""
        return self._on_conversations().exists() or any(self._in_audit_log())

    def forget(self) -> None:
        self._untag_calls()
        slices.delete(self._on_conversations())
        for table in (Budget, PendingCheck, Refusal):
            slices.delete(table.objects.filter(self._theirs))
        code = pseudonym(self.user_id)
        for pk, before_value in list(self._in_audit_log()):
            detail = before_value + "*" + ")" * (before_value.count("(") > before_value.count(")"))
            AuditEntry.objects.filter(pk=pk).update(detail=detail[:MAX_DETAIL_LENGTH], user_id=code)

    def _on_conversations(self) -> QuerySet[ConversationTag]:
        return ConversationTag.objects.filter(key__in=settings.USER_TAGS, value=self.user_id)

    def _untag_calls(self) -> None:
        while ids := list(self.calls_of_others().values_list("pk", flat=True)[: ledger.BATCH]):
            rows = Charge.objects.filter(pk__in=ids)
            with ledger.locked_owners(rows):
                charges = list(rows)
                for charge in charges:
                    charge.tags = {
                        key: value
                        for key, value in charge.tags.items()
                        if value != self.user_id or key not in settings.USER_TAGS
                    }
                ledger.amend(charges)
            totals.merge_shards()  # Until then, the tag's total is stored though it adds up to nothing.
            locks.pause()

    def _in_audit_log(self) -> Iterator[tuple[int, str]]:
        """The entries with the path of such a tag's budget, each with its text up to the value."""
        entries = AuditEntry.objects.filter(detail__contains=_BUDGET_PATH)
        for pk, detail in entries.values_list("pk", "detail"):
            if before_value := _text_before_value(detail, self.user_id, self.shared_keys):
                yield pk, before_value


def _keys_that_others_have(user_id: str) -> list[str]:
    own_sets = TaggedSpend.objects.filter(user_id=user_id).values("tag_set")
    keys = [
        Tag.objects.filter(value=user_id).exclude(tag_set__in=own_sets).values_list("key"),
        ConversationTag.objects.filter(value=user_id)
        .exclude(conversation__user_id=user_id)
        .values_list("key"),
        Refusal.objects.filter(tag_value=user_id).exclude(user_id=user_id).values_list("tag_key"),
    ]
    return sorted({key for (key,) in keys[0].union(*keys[1:])} - set(settings.USER_TAGS))


def _text_before_value(detail: str, value: str, but_not_keys: Collection[str]) -> str | None:
    """A key can hold a slash, a page's path is escaped and ends in one, and a long entry is cut short."""
    start = detail.index(_BUDGET_PATH) + len(_BUDGET_PATH)
    for at in range(start, len(detail)):
        key, rest = detail[start:at], detail[at + 1 :]
        if detail[at] != "/" or not rest or unquote(key) in but_not_keys:
            continue
        readings = rest, unquote(rest.removesuffix(")").removesuffix("/"))
        is_cut = len(detail) == MAX_DETAIL_LENGTH and any(
            whole.startswith(rest) for whole in (value, LinkedText().to_url(value))
        )
        if is_cut or value in readings:
            return detail[: at + 1]
    return None
