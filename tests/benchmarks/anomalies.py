"""Hits and false alarms of the anomaly rules, on seeded traffic: python -m tests.benchmarks.anomalies [SEED]

Each bot runs for ten weeks, and is checked every hour from its first day. It is run once as it is, and once
more for each event, which is planted at a random working hour of its fifth to seventh week.
"""

import sys
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import date, timedelta
from statistics import median

import numpy

from ctxadmin.monitoring.rules import HISTORY, CacheFall, ErrorRise, Reading, SpendSpike, Traffic

RULES = {"spike": SpendSpike, "cache": CacheFall, "errors": ErrorRise}
FIRST = date(2026, 1, 5)
DAYS = 70
DOLLAR = 10**9
LEAST_COST = 5 * DOLLAR
PROMPT_TOKENS, INPUT_RATE, REPLY_COST = 8000, 3000, 4_500_000
DAYTIME = numpy.array([1, 1, 1, 1, 1, 2, 4, 8, 14, 18, 20, 20, 18, 19, 20, 19, 16, 13, 10, 8, 6, 4, 3, 2])


@dataclass(frozen=True)
class Bot:
    calls: int = 5000
    week: tuple = (1.1, 1, 1, 1, 0.9, 0.35, 0.3)
    noise: float = 0.12
    growth: float = 0
    hits: float = 0.85
    errors: float = 0.005
    nightly_job: float = 0  # Calls at 02:00 with no caching, of which a tenth fail, as a share of the day's.
    holidays: float = 0.03


BOTS = {
    "office hours": Bot(),
    "closed at weekends": Bot(week=(1, 1, 1, 1, 1, 0, 0)),
    "busy at weekends": Bot(week=(1, 1, 1, 1, 1.5, 4, 3.5), calls=2000, hits=0.6),
    "a weekly report": Bot(week=(6, 1, 1, 1, 1, 0.5, 0.5), calls=2000),
    "a nightly job": Bot(nightly_job=0.3),
    "growing 25% a week": Bot(growth=0.25, calls=1500),
    "erratic": Bot(noise=0.35, errors=0.03),
    "large": Bot(calls=200_000),
    "tiny": Bot(calls=25, noise=0.6, errors=0.03),
}


@dataclass(frozen=True)
class Event:
    kind: str
    hours: int
    calls: float = 1
    hits: float = 1
    errors: float = 0


EVENTS = {
    "Calls × 3 for a day": Event("spike", 24, calls=3),
    "Calls × 5 for a day": Event("spike", 24, calls=5),
    "Calls × 4 for good": Event("spike", 9999, calls=4),
    "The cache breaks for good": Event("cache", 9999, hits=0),
    "Hits halve for two days": Event("cache", 48, hits=0.5),
    "Half the calls fail for an hour": Event("errors", 1, errors=0.5),
    "A tenth fail for good": Event("errors", 9999, errors=0.1),
}


def simulate(bot, seed, event=None, start=0):
    """A row of `Reading`'s fields for each hour."""
    random, hours = numpy.random.default_rng(seed), numpy.arange(DAYS * 24)
    days = numpy.arange(DAYS)
    level = bot.calls * numpy.take(bot.week, days % 7) * (1 + bot.growth) ** (days / 7)
    level *= random.lognormal(0, bot.noise, DAYS) * numpy.where(random.random(DAYS) < bot.holidays, 0.2, 1)
    expected = numpy.outer(level, DAYTIME / DAYTIME.sum()).ravel() * random.lognormal(0, 0.2, len(hours))
    job = numpy.where(hours % 24 == 2, level.repeat(24) * bot.nightly_job, 0)
    # Entries expire between calls in a quiet hour.
    hits = (bot.hits + random.normal(0, 0.03, DAYS).repeat(24)) * (1 - 0.6 * numpy.exp(-expected / 12))
    failing = bot.errors * random.lognormal(0, 0.4, DAYS).repeat(24)
    if event:
        during = (hours >= start) & (hours < start + event.hours)
        expected = expected * numpy.where(during, event.calls, 1)
        hits, failing = hits * numpy.where(during, event.hits, 1), failing + during * event.errors
    chats, jobs = random.poisson(expected), random.poisson(job)
    errors = random.binomial(chats, failing) + random.binomial(jobs, 0.1)
    calls = chats + jobs - errors
    tokens = calls * PROMPT_TOKENS * random.lognormal(0, 0.8 / numpy.sqrt(calls + 1))
    cacheable = tokens * chats / numpy.maximum(chats + jobs, 1)
    read = cacheable * hits.clip(0, 1)
    saved = INPUT_RATE * (0.9 * read - 0.25 * (cacheable - read))
    cost = tokens * INPUT_RATE - saved + calls * REPLY_COST
    columns = [calls, cost, tokens, read, tokens * INPUT_RATE, saved, chats + jobs, errors]
    return numpy.column_stack(columns).astype(int)


def alerts(rows, kinds, hours):
    """The hours at whose end each kind of alert is raised."""
    so_far = rows.reshape(DAYS, 24, -1).cumsum(axis=1).tolist()
    whole = {FIRST + timedelta(days=n): Reading(*day[-1]) for n, day in enumerate(so_far) if any(day[-1])}
    raised, last = defaultdict(list), {}
    for hour in hours:
        today = FIRST + timedelta(days=hour // 24)
        days = {day: each for day, each in whole.items() if today - HISTORY <= day < today}
        days[today] = Reading(*so_far[hour // 24][hour % 24])
        traffic = Traffic(days, today, lambda ago, hour=hour: Reading(*rows[hour - 24 * ago].tolist()))
        for kind in kinds:
            if anomaly := RULES[kind](traffic, LEAST_COST).find(last.get(kind)):
                raised[kind].append(hour)
                last[kind] = anomaly.day
    return raised


def false_alarms(bot, seed):
    raised = alerts(simulate(bot, seed), RULES, range(DAYS * 24))
    return Counter({kind: len(hours) for kind, hours in raised.items()})


def planted(bot, event, seed):
    """The hours from the event's start to each alert in the three weeks after. It starts on a working day."""
    random = numpy.random.default_rng([*seed, 1])
    start = 24 * (7 * random.integers(4, 7) + random.integers(4)) + random.integers(8, 18)
    rows = simulate(bot, seed, event, start)
    hours = range(start, min(start + min(event.hours + 48, 21 * 24), DAYS * 24))
    return [hour + 1 - start for hour in alerts(rows, [event.kind], hours)[event.kind]]


def main(seed=2, runs=5):
    print(f"| Bot | False alarms in {runs * DAYS} days: spend | Cache | Errors |\n|---|--:|--:|--:|")
    for number, (name, bot) in enumerate(BOTS.items()):
        found = sum((false_alarms(bot, [seed, number, run]) for run in range(runs)), Counter())
        print(f"| {name} | {' | '.join(str(found[kind]) for kind in RULES)} |")
    print("\n| Event | Found | Median hours to the alert | Alerted twice |\n|---|--:|--:|--:|")
    sizeable = [bot for name, bot in BOTS.items() if name != "tiny"]
    for number, (name, event) in enumerate(EVENTS.items()):
        results = [
            planted(bot, event, [seed, number, which, run])
            for which, bot in enumerate(sizeable)
            for run in range(runs)
        ]
        delays = [hours[0] for hours in results if hours and hours[0] <= 48]
        twice = sum(len(hours) > 1 for hours in results)
        print(f"| {name} | {len(delays)} of {len(results)} | {median(delays or [0]):g} | {twice} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
