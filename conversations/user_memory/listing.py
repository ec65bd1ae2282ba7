"""What is remembered of a user, for their page and the API."""

from collections.abc import Sequence
from typing import NamedTuple

from conversations.models import MemoryItem
from conversations.user_memory import indexing
from conversations.user_memory.scope import Scope
from conversations.user_memory.statements import Statement, Timeline


class Row(NamedTuple):
    statement: Statement
    item: MemoryItem


def statements_of(user_id: str, app: str | None = None) -> list[Statement]:
    """Of every app, or of one, the newest first. No app's statement replaces another's."""
    scopes = [scope for scope in Scope.all_of(user_id) if app in (None, scope.app)]
    found = [each for scope in scopes for each in _masked_statements(scope)]
    return sorted(found, key=lambda each: (each.since, each.pk), reverse=True)


def rows(statements: Sequence[Statement]) -> list[Row]:
    """Each with its item, message and conversation, unless those have just been deleted."""
    items = MemoryItem.objects.cited().select_related("conversation")
    items = items.defer("conversation__own_system_prompt", "conversation__own_tools", "conversation__prompt")
    by_pk = items.in_bulk([each.pk for each in statements])
    return [Row(each, by_pk[each.pk]) for each in statements if each.pk in by_pk]


def _masked_statements(scope: Scope) -> list[Statement]:
    states = scope.conversations().filter(has_secret=True).values_list(*indexing.State._fields)
    indexes = indexing.indexes_of(scope.user_id, list(map(indexing.State._make, states)), {})
    secrets, statements = indexing.secrets_of(indexes.values()), Timeline(scope.conversations()).statements
    for statement in statements:
        statement.text = secrets.mask(statement.text)
    return statements
