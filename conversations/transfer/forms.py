"""The upload form, and the import options that it shares with the command."""

import io
from collections.abc import Iterable
from dataclasses import fields, replace
from typing import Any

from django import forms
from django.core.files.uploadedfile import UploadedFile
from django.template.defaultfilters import filesizeformat

from conversations.formats import files
from conversations.formats.files import columns
from conversations.formats.files.tables import Sample
from ctxkit.errors import Refused
from ctxkit.inputs import MAX_ID_LENGTH

MAX_UPLOAD_BYTES = 500 * 1024**2


def read_mapping(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    """From each field to the name of its column."""
    mapping: dict[str, str] = {}
    for field, column in pairs:
        if mapping.setdefault(field, column) != column:
            raise Refused(f"Only one column can hold the field {field[:40]}.")
    columns.check_given(mapping)
    return mapping


class OptionsForm(forms.Form):
    user = forms.CharField(
        label="User id", required=False, max_length=MAX_ID_LENGTH, help_text="For records that name no user."
    )
    model = forms.CharField(
        required=False, max_length=MAX_ID_LENGTH, help_text="For records that name no model."
    )
    encoding = forms.CharField(
        required=False, max_length=40, help_text="If it is not Unicode: cp1252, gb18030 and so on."
    )
    date_order = forms.ChoiceField(
        required=False,
        choices=[("", "Ask if unclear"), ("day-first", "Day first"), ("month-first", "Month first")],
        help_text="How to read 01/02/2026.",
    )

    def clean_encoding(self) -> str:
        encoding: str = self.cleaned_data["encoding"]
        try:
            io.TextIOWrapper(io.BytesIO(), encoding or "utf-8")
        except LookupError:
            raise forms.ValidationError(f"There is no text encoding called {encoding}.") from None
        return encoding

    def options(self) -> files.Options:
        given = self.cleaned_data
        return files.Options(
            **{each.name: given[each.name] for each in fields(files.Options) if each.name in given}
        )


class UploadForm(OptionsForm):
    file = forms.FileField(
        max_length=255,
        help_text=f"JSON Lines, JSON, CSV or another tool's export, up to {MAX_UPLOAD_BYTES >> 20} MB.",
    )

    def clean_file(self) -> UploadedFile[bytes]:
        file: UploadedFile[bytes] = self.cleaned_data["file"]
        try:
            files.check_kind(next(file.chunks(files.HEAD_BYTES)))
        except Refused as error:
            raise forms.ValidationError(str(error)) from None
        if (size := file.size or 0) > MAX_UPLOAD_BYTES:
            raise forms.ValidationError(
                f"The file is {filesizeformat(size)}, and the limit is "
                f"{filesizeformat(MAX_UPLOAD_BYTES)}. The command ctxadmin import_conversations has no limit."
            )
        return file


class PreviewForm(OptionsForm):
    """The options of a file that has been previewed, with a choice of field for each column of a table."""

    def __init__(self, data: Any, options: dict[str, Any], sample: Sample | None) -> None:
        super().__init__(data, initial=options)
        self.sample, self._mapping = sample, options.get("columns", {})
        choices = [("", "Not read"), *((name, name) for name in columns.FIELDS)]
        self._names = [f"column_{index}" for index in range(len(sample.header) if sample else 0)]
        for name, label, field in (
            zip(self._names, sample.header, sample.fields, strict=True) if sample else []
        ):
            self.fields[name] = forms.ChoiceField(label=label, initial=field, choices=choices, required=False)

    @property
    def columns(self) -> list[tuple[forms.BoundField, list[str]]]:
        """Each column's choice, with its first cells."""
        rows = self.sample.rows if self.sample else []
        return [(self[name], [row[index] for row in rows]) for index, name in enumerate(self._names)]

    def clean(self) -> None:
        chosen = [self.cleaned_data.get(name, "") for name in self._names]
        if not self.sample or (chosen == self.sample.fields and not self.sample.is_guess):
            return
        try:
            mapping = read_mapping(pair for pair in zip(chosen, self.sample.header, strict=True) if pair[0])
        except Refused as error:
            raise forms.ValidationError(str(error)) from None
        if not (mapping.keys() >= {"question", "answer"} or mapping.keys() >= {"role", "content"}):
            raise forms.ValidationError(
                "Choose a question and an answer column, or a role and a content column."
            )
        self._mapping = dict.fromkeys(columns.FIELDS, "") | mapping

    def options(self) -> files.Options:
        return replace(super().options(), columns=self._mapping)
