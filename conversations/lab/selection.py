"""A run's filters, in words."""

from conversations.filters import ConversationFilter

# A run outlives the erasure of a user, so it keeps no id, no tag and no words that were searched for.
_PRIVATE = {"user": "One user", "q": "A search", "tag": "A tag"}


def describe(chosen: ConversationFilter) -> str:
    parts = []
    for name, value in chosen.form.cleaned_data.items():
        if value:
            field = chosen.form.fields[name]
            shown = dict(getattr(field, "choices", [])).get(str(value), value)
            parts.append(_PRIVATE.get(name, f"{field.label}: {shown}"))
    return " · ".join(parts) or "All conversations"
