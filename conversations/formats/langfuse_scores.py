"""Langfuse's scores, as its SDKs post them and as its API, tables and blob storage export them."""

from typing import Any, NamedTuple

from conversations.formats.feedback import MAX_NAME_LENGTH, SESSION_KEY, TracedScore, number_in, traced_score
from conversations.formats.files.exports.values import in_snake_case
from conversations.formats.providers.values import as_object
from ctxkit.inputs import MAX_ID_LENGTH


class Subject(NamedTuple):
    trace: str
    observation: str
    session: str

    @property
    def key(self) -> str:
        if self.trace:
            return f"span:{self.trace}:{self.observation}"
        return self.session and SESSION_KEY + self.session


def subject_of(record: dict[str, Any]) -> Subject:
    """Version 3 of its API has a `subject` in place of the three ids."""
    fields, subject = in_snake_case(record), in_snake_case(as_object(record.get("subject")))
    fields |= {"trace_id": subject["trace_id"]} if subject.get("trace_id") else {}
    fields[f"{subject.get('kind')}_id"] = subject.get("id")
    return Subject(*(str(fields.get(f"{kind}_id") or "") for kind in Subject._fields))


def read(record: dict[str, Any], **known: Any) -> TracedScore | str:
    """The score, or the reason why it cannot be used."""
    fields, key = in_snake_case(record), subject_of(record).key
    name, value = str(fields.get("name") or "")[:MAX_NAME_LENGTH], fields.get("value")
    kind, label = str(fields.get("data_type") or "").strip().upper(), fields.get("string_value") or value
    if not 0 < len(key) <= MAX_ID_LENGTH:
        return f"The score {name!r} was left out: it is for no trace and no session."
    if kind in ("TEXT", "CORRECTION"):
        return f"The score {name!r} was left out: it is a text, and no rating."
    if kind == "CATEGORICAL":  # Its number is 0 unless a configuration gives the category one.
        value = None
    elif kind:
        value = number_in(value)
    return traced_score(name, value, label, fields.get("comment"), span_key=key, **known)
