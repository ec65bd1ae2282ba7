"""The cache finding or the prompt version behind a change in one agent's spend."""

from collections import Counter
from datetime import date, timedelta
from itertools import pairwise

from conversations.analysis import findings, releases
from conversations.analysis.findings import Finding
from costs.change import Cause, Effect, SpendChange

LEAST_SHARE = 0.5  # Of the effect, for a finding or a version to be named as its cause.
QUIET = 0.05  # A day that wastes less than this share of the worst day's is not yet part of a break.
DAY = timedelta(days=1)


def find(change: SpendChange, effect: Effect) -> Cause | None:
    if effect is Effect.CACHING and change.effects[effect] > 0:
        return _cache_break(change)
    return _release(change) if effect is Effect.PROMPT_SIZE else None


def _cache_break(change: SpendChange) -> Cause | None:
    """The finding whose waste grew most beyond what more calls would bring."""
    before = findings.cache_findings(change.before, with_expected=True)
    usual = Counter({_key(each): each.wasted_nanos * change.new.calls // change.old.calls for each in before})

    def growth(finding: Finding) -> int:
        return finding.wasted_nanos - usual[_key(finding)]

    main = max(findings.cache_findings(change.after, with_expected=True), key=growth, default=None)
    if main is None or growth(main) < LEAST_SHARE * change.effects[Effect.CACHING]:
        return None
    if (day := _first_day(change, main)) is None:
        title = main.wording.title
        return Cause(None, title[0].lower() + title[1:], main.url)
    return Cause(_over(main, day).first_seen, main.wording.began, main.url)


def _first_day(change: SpendChange, finding: Finding) -> date | None:
    """It may lie in the baseline, or between the periods. None if the baseline began with it."""
    start = change.both.first
    wasted = _over(finding, start).nanos_by_day
    least = QUIET * max(finding.nanos_by_day.values())
    day = min((day for day, nanos in wasted.items() if nanos >= least), default=start)
    if day - start > DAY and wasted[day - DAY] and not wasted[day - 2 * DAY]:
        day -= DAY  # It began late on the day before.
    return day if day > start else None


def _over(finding: Finding, first: date) -> Finding:
    """The same finding, from another first day."""
    found = findings.cache_findings(finding.period.between(first, finding.period.last), with_expected=True)
    return next((each for each in found if _key(each) == _key(finding)), finding)


def _key(finding: Finding) -> tuple[int, str]:
    return finding.series, finding.cause


def _release(change: SpendChange) -> Cause | None:
    """The version that went live after the baseline began, and accounts for most of the change in size."""
    old_size = change.old.prompt_tokens / change.old.calls
    grown = change.new.prompt_tokens - old_size * change.new.calls
    if grown * change.effects[Effect.PROMPT_SIZE] <= 0:
        return None
    listed = [each for each in releases.in_period(change.both) if each.billed_calls]
    steps = [
        (each, each.prompt_tokens / each.billed_calls - earlier.prompt_tokens / earlier.billed_calls)
        for each, earlier in pairwise(listed)
        if each.version.series == earlier.version.series
        and each.version.first_seen >= findings.start_of(change.before.first)
    ]
    if not steps:
        return None
    release, step = max(steps, key=lambda pair: pair[1] / grown)
    # Its tokens are in the calls of every later version too.
    calls = sum(
        each.billed_calls for each in releases.in_period(change.after) if each.number >= release.number
    )
    if step * calls / grown < LEAST_SHARE:
        return None
    version = release.version
    return Cause(
        version.first_seen, f"version {release.number} of its prompt went live", version.get_absolute_url()
    )
