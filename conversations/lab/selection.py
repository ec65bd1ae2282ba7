"""A run's filters, in words."""

from conversations.filters import ConversationFilter

# A run outlives the erasure of a user, so it keeps neither an id nor the words that were searched for.
_PRIVATE = {"user": "One user", "q": "A search"}


def describe(chosen: ConversationFilter) -> str:
    parts = []
    for name, value in chosen.form.cleaned_data.items():
        if value:
            field = chosen.form.fields[name]
            shown = dict(getattr(field, "choices", [])).get(value, value)
            parts.append(_PRIVATE.get(name, f"{field.label}: {shown}"))
    return " · ".join(parts) or "All conversations"
