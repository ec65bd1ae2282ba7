"""Images and files in a message. Pages only link to them, so that their megabytes load on demand."""

import base64
import mimetypes
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

from django.http import Http404, HttpResponse
from django.urls import reverse
from django.utils.http import content_disposition_header

from conversations.context.blocks import Block, kind_of
from conversations.models import Message

# What a browser shows without running anything. SVG and HTML are left out for that reason.
PICTURES = ["image/png", "image/jpeg", "image/gif", "image/webp"]


@dataclass
class Attachment:
    kind: ClassVar = "attachment"
    block: Block
    message: Message | None
    number: int

    @property
    def source(self) -> Block:
        return dict(self.block["source"])

    @property
    def media_type(self) -> str:
        return str(self.source.get("media_type", ""))

    @property
    def label(self) -> str:
        return str(self.block.get("title") or kind_of(self.block).capitalize())

    @property
    def size(self) -> int:
        return len(str(self.source.get("data", ""))) * 3 // 4

    @property
    def is_picture(self) -> bool:
        return self.media_type in PICTURES

    @property
    def url(self) -> str:
        """Where we serve it, if we hold its bytes."""
        if self.message is None or not self.size:
            return ""
        return reverse(
            "conversations:attachment", args=[self.message.conversation_id, self.message.pk, self.number]
        )

    @property
    def remote_url(self) -> str:
        return web_address(self.source.get("url"))

    def response(self) -> HttpResponse:
        try:
            data = base64.b64decode(str(self.source.get("data", "")))
        except ValueError:
            raise Http404("This attachment is not valid base64.") from None
        name = f"attachment-{self.number + 1}{mimetypes.guess_extension(self.media_type) or ''}"
        return HttpResponse(
            data,
            content_type=self.media_type if self.is_picture else "application/octet-stream",
            headers={"Content-Disposition": content_disposition_header(not self.is_picture, name)},
        )


def attached(value: object) -> Iterator[Block]:
    """The image and file blocks in `value`, at any depth. Their order gives each its number."""
    if isinstance(value, list):
        for item in value:
            yield from attached(item)
    elif isinstance(value, dict) and kind_of(value) != "text":
        source = value.get("source")
        if isinstance(source, dict) and source.get("type") in ("base64", "url", "file"):
            yield value
        else:
            yield from attached([value.get("content"), source])


def without_data(value: Any) -> Any:
    """`value` with a note in place of each base64 payload."""
    if isinstance(value, list):
        return [without_data(item) for item in value]
    if not isinstance(value, dict):
        return value
    if value.get("type") == "base64":
        return value | {"data": f"({len(str(value.get('data', ''))):,} characters of base64)"}
    return {key: without_data(item) for key, item in value.items()}


def web_address(value: object) -> str:
    """`value` if it is safe as a link, which a `javascript:` address is not."""
    return value if isinstance(value, str) and value.startswith(("https://", "http://")) else ""
