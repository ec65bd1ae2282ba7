"""Formats counts and changes for use in a sentence."""

from django.template.defaultfilters import pluralize


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{pluralize(number)}"


def less_or_more(change: float) -> str:
    """-0.38 is "38% less"."""
    if not change:
        return "no more"
    size = (
        "under 1%" if abs(change) < 0.01 else "over 99%" if -1 < change <= -0.995 else f"{abs(change):,.0%}"
    )
    return f"{size} {'less' if change < 0 else 'more'}"
