"""Marking releases on a chart of days. Totals know nothing of prompts, so a setting names who does."""

from django.conf import settings
from django.utils.module_loading import import_string

from costs.reports.selection import Selection
from ctxkit import charts


def marks(selection: Selection) -> list[charts.Mark]:
    """The new prompt versions of the selection's app and agent."""
    found: list[charts.Mark] = import_string(settings.RELEASE_MARKS)(selection)
    return found
