"""Takes out of an error message the values that it quotes, which may be something that a user said."""

import logging
import re
from typing import Any

REMOVED = "[removed]"

_OUR_WORDS = {"user", "assistant", "system", "messages"}
_VALUE = re.compile(
    r"""
    (?<=input_value=).*                          # pydantic
    | (?:(?<=^DETAIL:\ )|(?<=^CONTEXT:\ ))(?s:.*)  # PostgreSQL
    | (?<=rounded\ the\ id\ )\S+(?=\.)
    | (?<!\w)b?(?P<mark>['"])(?P<quoted>(?>\\.|(?!(?P=mark)).)*+)(?P=mark)?
    """,
    re.MULTILINE | re.VERBOSE,
)
# What these quote is a name in the code.
_ABOUT_CODE = (AttributeError, ImportError, NameError, TypeError)


def without_values(message: str) -> str:
    return _VALUE.sub(lambda value: value[0] if value["quoted"] in _OUR_WORDS else REMOVED, message)


class LogFormatter(logging.Formatter):
    """No erasure can reach a log, so tracebacks are written without the values in their messages."""

    def formatException(self, ei: Any) -> str:
        text, error, seen = super().formatException(ei), ei[1], set()
        while error and id(error) not in seen:
            seen.add(id(error))
            if not isinstance(error, _ABOUT_CODE):
                text = text.replace(f": {error}".rstrip(), f": {without_values(str(error))}".rstrip())
            error = error.__cause__ or error.__context__
        return text
