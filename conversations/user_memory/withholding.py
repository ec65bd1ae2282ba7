"""A recalled message must not bring back what an operator removed, or what the user has since replaced."""

import re
from collections.abc import Iterable

from conversations.context import Corrections
from conversations.context.corrections import REMOVED, Replacement, holds
from conversations.context.edits import values_in
from conversations.user_memory.statements import Statement

OUTDATED = "[outdated]"


def removals(statements: Iterable[Statement], current: Iterable[Statement]) -> Corrections:
    """For every conversation: the names and values of removed items, unless a current item holds them too."""
    values = {value for each in statements if each.is_removed for value in _values(each)}
    kept = "\n".join(each.text for each in current) if values else ""
    gone = sorted(value for value in values if not holds(kept, value))
    return Corrections(replacements=tuple(Replacement(value, REMOVED) for value in gone))


def goes_out_of_date(statement: Statement) -> bool:
    """Who the user is and what they want does. An earlier order's number stays true beside a later one's."""
    newer = statement.replaced_by
    is_denied = bool(newer and (newer.is_denial or statement.wording in newer.wordings[1:]))
    is_settled = statement.kind == "unresolved" or statement.is_denial
    return not is_settled and (is_denied or statement.kind != "context" or not statement.topic)


def without(statement: Statement, text: str, *, is_its_message: bool) -> str:
    """`text` is its message or the reply. Empty if the statement cannot be cut out of its message."""
    mark = REMOVED if statement.is_removed else OUTDATED
    said = statement.text.removeprefix("Assistant: ").rstrip(".!。！")
    text, cuts = re.subn(re.escape(said), lambda found: mark, text.replace("’", "'"), flags=re.IGNORECASE)
    if is_its_message:
        return text if cuts and re.search(r"\w", text.replace(mark, "")) else ""
    return Corrections(replacements=tuple(Replacement(value, mark) for value in _values(statement))).apply(
        text
    )


def _values(statement: Statement) -> set[str]:
    return {*values_in(statement.text), *values_in(statement.extracted_text)}
