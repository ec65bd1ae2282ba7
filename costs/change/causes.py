"""What the requests show about an effect. Totals know only amounts, so a setting names who knows more."""

from dataclasses import dataclass
from datetime import datetime

from django.conf import settings
from django.utils.module_loading import import_string

from costs.change.comparison import SpendChange, Workload
from costs.change.effects import Effect


@dataclass(frozen=True)
class Cause:
    """It quotes no prompt, since it is mailed, and shown to people who may not read conversations."""

    since: datetime | None
    """None for one that the baseline had too."""
    event: str
    """It follows "when", as in "its prompt began to change between calls". With no start, it follows "as"."""
    url: str


def find(change: SpendChange, effect: Effect, workload: Workload) -> Cause | None:
    """Findings are kept by app and agent, so they say nothing about one user, tag or model."""
    after = change.after
    if after.user_id is not None or after.tags or after.model is not None:
        return None
    found: Cause | None = import_string(settings.SPEND_CAUSE)(change.of(workload.app, workload.agent), effect)
    return found
