"""Settings that ctxadmin's own code reads."""

from pathlib import Path
from urllib.parse import urlsplit

import platformdirs
from django.core.exceptions import ImproperlyConfigured

from ctxadmin.settings import environment as env

DATA_DIR = Path(env.text("CTXADMIN_DATA_DIR", platformdirs.user_data_dir("ctxadmin"))).expanduser().resolve()
try:
    DATA_DIR.mkdir(mode=0o700, parents=True, exist_ok=True)
except OSError as error:
    raise ImproperlyConfigured(f"CTXADMIN_DATA_DIR cannot be used: {error}") from None

# `serve` notes its address here, so that links are right in mail that other commands cause.
ADDRESS_FILE = DATA_DIR / "address"
_served = ADDRESS_FILE.read_text() if ADDRESS_FILE.exists() else "http://127.0.0.1:8000"
BASE_URL_IS_SET = bool(env.text("CTXADMIN_BASE_URL"))
BASE_URL = env.origin("CTXADMIN_BASE_URL") or _served
TIME_ZONE = env.time_zone("CTXADMIN_TIME_ZONE")

ADMIN_PASSWORD = env.text("CTXADMIN_ADMIN_PASSWORD")
WEB_PROCESSES = env.number("CTXADMIN_WEB_PROCESSES", 1, least=1)
WEB_THREADS = env.number("CTXADMIN_WEB_THREADS", 16, least=1)
PAGE_THREADS = max(WEB_THREADS // 2, 1)
MAX_MODEL_REQUESTS = env.number("CTXADMIN_MAX_MODEL_REQUESTS", 500, least=1)
RUNNING_MODEL_REQUESTS = 2  # More would finish no sooner, and would take the interpreter from live calls.
CLIENT_TIMEOUT_SECONDS = env.number("CTXADMIN_CLIENT_TIMEOUT_SECONDS", 30, least=1)
DATABASE_TIMEOUT_SECONDS = env.number("CTXADMIN_DATABASE_TIMEOUT_SECONDS", 30, least=1)
MODEL_TIMEOUT_SECONDS = env.number("CTXADMIN_MODEL_TIMEOUT_SECONDS", 300, least=1)
WORKER_THREADS = env.number("CTXADMIN_WORKER_THREADS", 4, least=1)
LOCK_TIMEOUT_SECONDS = env.number("CTXADMIN_LOCK_TIMEOUT_SECONDS", 15, least=1)

DEFAULT_FROM_EMAIL = env.text("CTXADMIN_FROM_EMAIL", f"ctxadmin@{urlsplit(BASE_URL).hostname}")
ALERT_EMAILS = env.items("CTXADMIN_ALERT_EMAILS")
DAILY_DIGEST = env.flag("CTXADMIN_DAILY_DIGEST")
SILENCE_MINUTES = env.number("CTXADMIN_SILENCE_MINUTES", 0)
ANOMALY_ALERTS = env.flag("CTXADMIN_ANOMALY_ALERTS", True)
ANOMALY_LEAST_USD = env.number("CTXADMIN_ANOMALY_LEAST_USD", 5, least=1)
CHANNEL_TIMEOUT_SECONDS = 15  # For one post to Slack or to a webhook.

ANTHROPIC_API_KEY = env.text("ANTHROPIC_API_KEY")
ANTHROPIC_ADMIN_KEY = env.text("ANTHROPIC_ADMIN_KEY")
ANTHROPIC_BASE_URL = env.text("ANTHROPIC_BASE_URL")
OWN_DAILY_CAP_USD = env.text("CTXADMIN_OWN_DAILY_CAP_USD", "5")
SUMMARY_MODEL = env.text("CTXADMIN_SUMMARY_MODEL", "claude-haiku-5-5")
EMBEDDING_MODEL = env.text("CTXADMIN_EMBEDDING_MODEL")

GATEWAY_DIR = DATA_DIR / "gateway"
GATEWAY_ADDRESS_FILE = DATA_DIR / "gateway-address"  # `serve` notes it, for the Connect page.
GATEWAY_URL = env.url("CTXADMIN_GATEWAY_URL", "http", "https").rstrip("/")
GATEWAY_PROCESSES = env.number("CTXADMIN_GATEWAY_PROCESSES", 1, least=1)
GATEWAY_SPOOL_BYTES = env.number("CTXADMIN_GATEWAY_SPOOL_MB", 1000, least=1) * 1_000_000
GATEWAY_TIMEOUT_SECONDS = env.number("CTXADMIN_GATEWAY_TIMEOUT_SECONDS", 900, least=1)
GATEWAY_POLICY_SECONDS = env.seconds("CTXADMIN_GATEWAY_POLICY_SECONDS", 2, most=60)
GATEWAY_BUDGET_WAIT_SECONDS = env.number("CTXADMIN_GATEWAY_BUDGET_WAIT_SECONDS", 30, least=0)
GATEWAY_REFUSES_ON_FAILURE = env.choice("CTXADMIN_GATEWAY_ON_FAILURE", "pass", ["pass", "refuse"]) == "refuse"

SYNC_DATABASE_URL = env.text("CTXADMIN_SYNC_DATABASE_URL")
SYNC_APP = env.text("CTXADMIN_SYNC_APP")
RETENTION_DAYS = env.number("CTXADMIN_RETENTION_DAYS", 0)
KEPT_TAGS = env.items("CTXADMIN_KEPT_TAGS")
USER_TAGS = env.items("CTXADMIN_USER_TAGS")

# The cost pages know a conversation only as an id. This function gives them its title.
CONVERSATION_TITLES = "conversations.titles.by_id"
# And this one the prompt versions that their charts mark.
RELEASE_MARKS = "conversations.analysis.releases.marks"
# And this one the cause of a change in spend.
SPEND_CAUSE = "conversations.analysis.spend_causes.find"
