"""Filters by tag. One is written `key:value`, or `key` alone for any value."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any

from django import forms
from django.conf import settings
from django.db.models import Q, QuerySet
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString
from pydantic import AfterValidator, Field

from ctxkit.inputs import MAX_ID_LENGTH, clean_text

GROUP_PREFIX = "tag:"
MAX_FILTERS = 10
MAX_KEYS_LISTED = 20
MAX_READINGS = 8


def condition(text: str) -> Q:
    """For a table with `key` and `value` columns. Either may hold a colon, so each colon is tried."""
    if ":" not in text:
        return Q(key=text) & ~Q(value="")
    return Q(*(Q(key=key, value=value) for key, value in _splits(text)), _connector=Q.OR)


def readings(texts: Iterable[str]) -> set[tuple[str, str]]:
    """Each key and value that these tags could stand for. A tag with no value gives none."""
    return {
        pair for text in texts for pair in _splits(clean_text(text[: 2 * MAX_ID_LENGTH + 2]))[:MAX_READINGS]
    }


def only_key(text: str) -> str | None:
    """The filter's key, unless it could have several."""
    return text.partition(":")[0] if text.count(":") <= 1 else None


def keys_in_use(tags: QuerySet[Any]) -> list[str]:
    """The first keys. Each is one hop in an index, where DISTINCT would read every value."""
    keys, found = tags.order_by("key").values_list("key", flat=True), [""]
    while len(found) <= MAX_KEYS_LISTED and (key := keys.filter(key__gt=found[-1]).first()):
        found.append(key)
    return found[1:]


def made_anonymous(tags: Mapping[str, str], user_id: str) -> dict[str, str]:
    """Tags can be personal, so only those in `KEPT_TAGS` stay, and none whose value is the user's id."""
    return {key: value for key, value in tags.items() if key in settings.KEPT_TAGS and value != user_id}


def checked_filter(text: str) -> str:
    text = clean_text(text)
    if len(text) > 2 * MAX_ID_LENGTH + 1 or not (_splits(text) if ":" in text else _fits(text)):
        raise ValueError(
            f"a tag is key:value, or a key alone for any value; each has 1 to {MAX_ID_LENGTH} characters"
        )
    return text


def key_of_group(group_by: str) -> str | None:
    """KEY, for `tag:KEY`."""
    key = group_by.removeprefix(GROUP_PREFIX)
    return key if key != group_by and _fits(key) else None


Filters = Annotated[
    list[Annotated[str, AfterValidator(checked_filter)]],
    Field(max_length=MAX_FILTERS, description="`key:value`, or a key alone for any value. All must match."),
]


class FiltersInput(forms.TextInput):
    """A box for each filter, and an empty one. Values are typed, since a key can have too many for a menu."""

    def value_from_datadict(self, data: Any, files: Any, name: str) -> list[str]:
        given = data.getlist(name) if hasattr(data, "getlist") else [data.get(name)]
        return [text for text in given if text]

    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> SafeString:
        texts: list[str] = [*(value or [])[:MAX_FILTERS], ""]
        boxes = [(texts[0], attrs), *((text, {"aria-label": "And the tag"}) for text in texts[1:])]
        render_box = super().render
        inputs = format_html_join("", "{}", ([render_box(name, *box, renderer)] for box in boxes))
        return format_html('<div class="row">{}</div>', inputs)


class FiltersField(forms.Field):
    widget = FiltersInput({"placeholder": "key:value", "size": 14})

    def to_python(self, value: Any) -> list[str]:
        texts = list(dict.fromkeys(value or []))
        if len(texts) > MAX_FILTERS:
            raise forms.ValidationError(f"That is {len(texts):,} tags; the limit is {MAX_FILTERS}.")
        try:
            return [checked_filter(text) for text in texts]
        except ValueError as error:
            raise forms.ValidationError(f"{str(error).capitalize()}.") from None


def _splits(text: str) -> list[tuple[str, str]]:
    pairs = ((text[:at], text[at + 1 :]) for at, character in enumerate(text) if character == ":")
    return [(key, value) for key, value in pairs if _fits(key) and _fits(value)]


def _fits(text: str) -> bool:
    return 0 < len(text) <= MAX_ID_LENGTH
