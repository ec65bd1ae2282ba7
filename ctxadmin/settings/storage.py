"""The database and mail: embedded in the data folder unless a URL names a server."""

import sqlite3
from typing import Any

from django.core.exceptions import ImproperlyConfigured
from environ import Env

from ctxadmin.settings import environment as env
from ctxadmin.settings.product import (
    DATA_DIR,
    LOCK_TIMEOUT_SECONDS,
    PAGE_THREADS,
    RUNNING_MODEL_REQUESTS,
    WEB_THREADS,
    WORKER_THREADS,
)

_database: dict[str, Any]
if _url := env.url("DATABASE_URL", "postgres", "postgresql", "sqlite"):
    _database = Env.db_url_config(_url)
else:
    _database = {"ENGINE": "django.db.backends.sqlite3", "NAME": DATA_DIR / "ctxadmin.sqlite3"}

if _database["ENGINE"].endswith("sqlite3"):
    if sqlite3.sqlite_version_info < (3, 34):
        raise ImproperlyConfigured(
            f"This Python has SQLite {sqlite3.sqlite_version}, and ctxadmin's search needs 3.34 or later. "
            "Use a Python with a newer SQLite, or set DATABASE_URL to a PostgreSQL database."
        )
    _database["CONN_MAX_AGE"] = None
    _database["OPTIONS"] = {
        # Writers queue for the lock at BEGIN, where they can wait, not halfway through, where they fail.
        "transaction_mode": "IMMEDIATE",
        "timeout": LOCK_TIMEOUT_SECONDS,
        "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA secure_delete=ON",
    }
else:
    _database["CONN_HEALTH_CHECKS"] = True
    _database["ENGINE"] = "ctxadmin.db.postgresql"
    _database.setdefault("OPTIONS", {}).setdefault("connect_timeout", 5)
    # The health check and a background thread need one each. A job's lease is renewed from a second thread.
    _in_web, _in_worker = WEB_THREADS + PAGE_THREADS + RUNNING_MODEL_REQUESTS + 2, 2 * WORKER_THREADS + 2
    _database["OPTIONS"]["pool"] = {
        "min_size": 1,
        "max_size": max(_in_web, _in_worker),
        "timeout": 5,
        # Give up early, so that the next request tries afresh and need not wait out a long backoff.
        "reconnect_timeout": 3,
    }

DATABASES = {"default": _database}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
CACHE_CHECK_SECONDS = 2  # How often each process looks whether it must empty its caches.
APP_SETTINGS_SECONDS = 2  # How long a process goes by the apps' settings as it last read them.
ARRIVALS_WRITE_SECONDS = 2  # How often a process writes its counts of what arrived.

_mail_url = env.url("EMAIL_URL", "smtp", "smtp+tls", "smtp+ssl", "filemail", "consolemail")
_mail = Env.email_url_config(_mail_url or "filemail://")
EMAIL_BACKEND = _mail["EMAIL_BACKEND"]
EMAIL_FILE_PATH = _mail["EMAIL_FILE_PATH"] or DATA_DIR / "mail"
EMAIL_HOST = _mail["EMAIL_HOST"]
EMAIL_PORT = _mail["EMAIL_PORT"] or {"smtp+tls": 587, "smtp+ssl": 465}.get(_mail_url.partition(":")[0], 25)
EMAIL_HOST_USER = _mail["EMAIL_HOST_USER"]
EMAIL_HOST_PASSWORD = _mail["EMAIL_HOST_PASSWORD"]
EMAIL_USE_TLS = _mail.get("EMAIL_USE_TLS", False)
EMAIL_USE_SSL = _mail.get("EMAIL_USE_SSL", False)
EMAIL_TIMEOUT = 45
# The server has the whole message by then, so giving up sooner sends it twice. See RFC 5321, 4.5.3.2.6.
EMAIL_CONFIRMATION_TIMEOUT = 600
