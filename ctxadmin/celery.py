import os
import sys

from celery import Celery
from celery.signals import setup_logging

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "ctxadmin.settings")

_import_path = sys.path.copy()
app = Celery("ctxadmin")
sys.path[:] = _import_path  # Celery puts the working folder first, where any email.py would hide Python's.
app.config_from_object("django.conf:settings", namespace="CELERY")


@setup_logging.connect
def keep_django_logging(**arguments: object) -> None:
    """With a receiver on this signal, Celery leaves the LOGGING setting in force."""
