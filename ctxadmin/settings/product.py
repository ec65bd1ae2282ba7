"""Settings that ctxadmin's own code reads."""

from pathlib import Path
from urllib.parse import urlsplit

import environ
import platformdirs

env = environ.Env()

DATA_DIR = (
    Path(env.str("CTXADMIN_DATA_DIR", "") or platformdirs.user_data_dir("ctxadmin")).expanduser().resolve()
)
DATA_DIR.mkdir(mode=0o700, parents=True, exist_ok=True)

# `serve` notes its address here, so that links are right in mail that other commands cause.
ADDRESS_FILE = DATA_DIR / "address"
_served = ADDRESS_FILE.read_text() if ADDRESS_FILE.exists() else "http://127.0.0.1:8000"
BASE_URL_IS_SET = bool(env.str("CTXADMIN_BASE_URL", ""))
BASE_URL: str = (env.str("CTXADMIN_BASE_URL", "") or _served).rstrip("/")
ADMIN_PASSWORD: str = env.str("CTXADMIN_ADMIN_PASSWORD", "")
WEB_PROCESSES: int = env.int("CTXADMIN_WEB_PROCESSES", 1)
WEB_THREADS: int = env.int("CTXADMIN_WEB_THREADS", 16)
WORKER_THREADS: int = env.int("CTXADMIN_WORKER_THREADS", 4)
TIME_ZONE: str = env.str("CTXADMIN_TIME_ZONE", "UTC")

DEFAULT_FROM_EMAIL: str = env.str("CTXADMIN_FROM_EMAIL", f"ctxadmin@{urlsplit(BASE_URL).hostname}")
ALERT_EMAILS: list[str] = [email.strip() for email in env.list("CTXADMIN_ALERT_EMAILS", default=[])]
DAILY_DIGEST: bool = env.bool("CTXADMIN_DAILY_DIGEST", False)
SILENCE_MINUTES: int = env.int("CTXADMIN_SILENCE_MINUTES", 0)

ANTHROPIC_API_KEY: str = env.str("ANTHROPIC_API_KEY", "")
ANTHROPIC_BASE_URL: str = env.str("ANTHROPIC_BASE_URL", "")
OWN_DAILY_CAP_USD: str = env.str("CTXADMIN_OWN_DAILY_CAP_USD", "5")
EMBEDDING_MODEL: str = env.str("CTXADMIN_EMBEDDING_MODEL", "")

SYNC_DATABASE_URL: str = env.str("CTXADMIN_SYNC_DATABASE_URL", "")
RETENTION_DAYS: int = env.int("CTXADMIN_RETENTION_DAYS", 0)
