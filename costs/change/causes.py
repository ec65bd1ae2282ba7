"""What the requests show about an effect. Totals know only amounts, so this comes from outside `costs`."""

from dataclasses import dataclass
from datetime import datetime

from costs.change.comparison import SpendChange, Workload
from costs.change.effects import Effect


@dataclass(frozen=True)
class Cause:
    """It quotes no prompt, since it is shown to people who may not read conversations, and mailed."""

    since: datetime
    event: str
    """It follows "when", as in "its prompt began to change on every call"."""
    url: str
    permission: str
    """What it takes to open `url`."""


def find(change: SpendChange, effect: Effect, workload: Workload) -> Cause | None:
    return None
