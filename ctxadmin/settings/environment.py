"""Read environment variables. A blank one counts as unset, and a bad one is named with what it needs."""

import os
import re
from urllib.parse import urlsplit
from zoneinfo import available_timezones

from django.core.exceptions import ImproperlyConfigured

_FLAGS = {
    "1": True,
    "true": True,
    "yes": True,
    "on": True,
    "0": False,
    "false": False,
    "no": False,
    "off": False,
}


def text(name: str, default: str = "") -> str:
    return os.environ.get(name, "").strip() or default


def items(name: str) -> list[str]:
    return [item.strip() for item in text(name).split(",") if item.strip()]


def number(name: str, default: int, *, least: int = 0, most: int = 100_000) -> int:
    value = text(name, str(default))
    if not (value.isdecimal() and least <= int(value) <= most):
        raise ImproperlyConfigured(f"{name} is {value!r}. It takes a whole number from {least} to {most:,}.")
    return int(value)


def seconds(name: str, default: float, *, most: int = 3600) -> float:
    value = text(name, str(default))
    if not (re.fullmatch(r"\d*\.?\d+", value) and 0.01 <= float(value) <= most):
        raise ImproperlyConfigured(f"{name} is {value!r}. It takes seconds, from 0.01 to {most:,}.")
    return float(value)


def flag(name: str, default: bool = False) -> bool:
    value = text(name, str(default))
    if value.lower() not in _FLAGS:
        raise ImproperlyConfigured(f"{name} is {value!r}. It takes true or false.")
    return _FLAGS[value.lower()]


def choice(name: str, default: str, choices: list[str]) -> str:
    value = text(name, default)
    if value.lower() not in choices:
        raise ImproperlyConfigured(f"{name} is {value!r}. It takes one of: {', '.join(choices)}.")
    return value.lower()


def url(name: str, *schemes: str) -> str:
    value = text(name)
    if value and not value.startswith(tuple(f"{scheme}://" for scheme in schemes)):
        # The value may hold a password, so it is not repeated.
        raise ImproperlyConfigured(f"{name} must begin with {' or '.join(f'{each}://' for each in schemes)}.")
    return value


def origin(name: str) -> str:
    value = url(name, "http", "https").rstrip("/")
    if value and value != f"{urlsplit(value).scheme}://{urlsplit(value).netloc}":
        raise ImproperlyConfigured(f"{name} takes no path: give ctxadmin a host name or a port of its own.")
    return value.lower()


def time_zone(name: str) -> str:
    value = text(name, "UTC")
    if value != "UTC" and value not in available_timezones():
        raise ImproperlyConfigured(f"{name} is {value!r}. It takes a zone's name, such as Asia/Tokyo.")
    return value
