"""The 0.1.0 name of `conversations.formats.files`."""

from conversations.formats.files import (
    READERS,
    DateOrder,
    Fields,
    Found,
    Options,
    Problem,
    Reader,
    read,
    reader_for,
)

__all__ = ["READERS", "DateOrder", "Fields", "Found", "Options", "Problem", "Reader", "read", "reader_for"]
