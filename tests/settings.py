"""The real settings, in a scratch data folder. Set DATABASE_URL to run the suite on PostgreSQL."""

import atexit
import os
import shutil
import sys
import tempfile

# Compiling the project again in each process would take longer than most tests do.
sys.dont_write_bytecode = False
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

for name in list(os.environ):
    if name.startswith(("CTXADMIN_", "ANTHROPIC_")) or name in ("CELERY_BROKER_URL", "EMAIL_URL"):
        del os.environ[name]
os.environ["CTXADMIN_DATA_DIR"] = _scratch = tempfile.mkdtemp(prefix="ctxadmin-test-")
os.environ.setdefault("TEST_TEMPLATES_DIR", _scratch)
atexit.register(shutil.rmtree, _scratch, ignore_errors=True)

from ctxadmin.settings import *  # noqa: E402, F403
from ctxadmin.settings import DATABASES  # noqa: E402

if DATABASES["default"]["ENGINE"].endswith("sqlite3"):
    # A file, so that threads and other processes share it.
    DATABASES["default"]["TEST"] = {"NAME": f"{_scratch}/test.sqlite3"}
    DATABASES["default"]["OPTIONS"]["init_command"] += "; PRAGMA synchronous=OFF"
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
WHITENOISE_AUTOREFRESH = True
CACHE_CHECK_SECONDS = 0  # No thread may query the test database on its own.
ARRIVALS_WRITE_SECONDS = 0
APP_SETTINGS_SECONDS = 3600  # So that a count of queries does not depend on the clock.
SUMMARY_MODEL = "claude-haiku-4-5-20251001"  # Its rates are round, and the tests work out costs from them.
