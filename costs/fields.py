"""Fields that are stored one way and typed another: dollars, and lists with commas."""

import re
import unicodedata
from typing import Any, TypeVar

from django import forms
from django.db import models

from ctxkit import money

MAX_DOLLARS = 10**9

_Set = TypeVar("_Set", contravariant=True)
_Get = TypeVar("_Get", covariant=True)
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(,\d{3})+(\.\d*)?")


class DollarsInput(forms.DecimalField):
    """Shows and takes dollars; its value is nano-dollars."""

    widget = forms.TextInput(attrs={"inputmode": "decimal"})
    default_error_messages = {"invalid": "Enter dollars with a point for decimals, such as 2.50."}

    def __init__(self, **options: Any) -> None:
        super().__init__(min_value=0, max_value=MAX_DOLLARS, decimal_places=9, **options)

    def prepare_value(self, value: object) -> object:
        return money.exact(value) if isinstance(value, int) else value

    def to_python(self, value: object) -> Any:
        text = unicodedata.normalize("NFKC", "" if value is None else str(value)).strip().removeprefix("$")
        return super().to_python(text.replace(",", "") if _THOUSANDS.fullmatch(text) else text)

    def clean(self, value: object) -> int | None:
        dollars = super().clean(value)
        return None if dollars is None else money.to_nanos(dollars)

    def has_changed(self, initial: object, data: object) -> bool:
        return super().has_changed(self.to_python(self.prepare_value(initial)), data)


class NanosField(models.BigIntegerField[_Set, _Get]):
    """An amount that an operator types."""

    def formfield(self, *args: Any, **options: Any) -> forms.Field:
        return DollarsInput(required=not self.blank, label=self.verbose_name, help_text=self.help_text)


class ListInput(forms.CharField):
    """Items separated by commas, semicolons or spaces, each cleaned by `item`."""

    def __init__(self, item: forms.Field, most: int, **options: Any) -> None:
        super().__init__(**options)
        self.item, self.most = item, most

    def prepare_value(self, value: object) -> object:
        return ", ".join(map(str, value)) if isinstance(value, list) else value

    def clean(self, value: object) -> list[object]:
        words = re.findall(r"[^\s,;]+", unicodedata.normalize("NFKC", super().clean(value)))
        items = [word.removesuffix("%") for word in words if word != "%"]
        if len(items) > self.most:
            raise forms.ValidationError(f"That is {len(items):,}; the limit is {self.most}.")
        return [self.item.clean(item) for item in items]
