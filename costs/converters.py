"""A user's id may hold any character, and has to survive as part of a path."""

from urllib.parse import unquote

from django.urls import register_converter
from django.urls.converters import StringConverter


class AnyText(StringConverter):
    """Django's `path` converter, which here also matches line breaks."""

    regex = r"[\s\S]+"


class LinkedText(AnyText):
    """A path part that is escaped twice, or a browser would take `a/../b` for `b`."""

    def to_python(self, value: str) -> str:
        return unquote(value).replace("\x00", "\ufffd")

    def to_url(self, value: str) -> str:
        escaped = value.replace("%", "%25").replace("/", "%2F")
        return escaped.replace(".", "%2E") if value in (".", "..") else escaped


def register() -> None:
    register_converter(AnyText, "any_text")
    register_converter(LinkedText, "linked_text")
