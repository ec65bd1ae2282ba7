"""Whether two groups of conversations differ by more than chance. Plain values in and out."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import sqrt
from statistics import NormalDist

Pair = tuple[float, float]  # One conversation's part of a ratio's numerator and denominator.

LEAST_CONVERSATIONS = 30
CONFIDENCE = 0.99  # For each of five measures, and so about 95% for all together.

_Z = NormalDist().inv_cdf((1 + CONFIDENCE) / 2)


@dataclass(frozen=True)
class Difference:
    """The first group's ratio less the second's lies between these."""

    low: float
    high: float

    @property
    def sign(self) -> int:
        """0 while chance can explain it."""
        return (self.low > 0) - (self.high < 0)


def ratio(pairs: Sequence[Pair]) -> float | None:
    total = sum(below for _, below in pairs)
    return sum(above for above, _ in pairs) / total if total else None


def difference(first: Sequence[Pair], second: Sequence[Pair], *, is_share: bool = False) -> Difference | None:
    """None until each group is large enough. The unit is the conversation, since its calls are alike."""
    groups = [[pair for pair in group if pair[1]] for group in (first, second)]
    if min(map(len, groups)) < LEAST_CONVERSATIONS:
        return None
    one, other = (ratio(group) or 0 for group in groups)
    # A rare event that a group has not yet met is not impossible in it (Agresti and Caffo).
    variances = [_variance([*group, (1, 1), (0, 1)] if is_share else group) for group in groups]
    sizes = list(map(len, groups))
    apart = sum(variance / size for variance, size in zip(variances, sizes, strict=True))
    # A few conversations cost most. A small group that has met none of them looks steadier than it is.
    pooled = sum(variance * size for variance, size in zip(variances, sizes, strict=True)) / sum(sizes)
    margin = _Z * sqrt(max(apart, pooled * sum(1 / size for size in sizes)))
    return Difference(one - other - margin, one - other + margin)


def _variance(pairs: Sequence[Pair]) -> float:
    """Of one conversation's effect on the ratio, by the delta method."""
    value, mean_below = ratio(pairs) or 0, sum(below for _, below in pairs) / len(pairs)
    return sum((above - value * below) ** 2 for above, below in pairs) / (len(pairs) - 1) / mean_below**2
