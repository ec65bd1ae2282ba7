"""The project: settings, URLs, access and audit, the Celery app, `serve` and the demo."""

from ctxadmin.celery import app as celery_app

__all__ = ["celery_app"]
__version__ = "0.2.0"
