"""What the overview lists as needing attention."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class AttentionItem:
    """Something that an operator should act on, with its cause and a link to the next step."""

    title: str
    cause: str
    next_step: str
    url: str
    severity: Literal["bad", "warn"] = "warn"
