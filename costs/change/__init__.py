"""Why spend changed between two periods."""

from costs.change.causes import Cause
from costs.change.comparison import SpendChange, compare, period_before
from costs.change.effects import Effect
from costs.change.wording import sentence

__all__ = ["Cause", "Effect", "SpendChange", "compare", "period_before", "sentence"]
