import os

from celery import Celery

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "ctxadmin.settings")

app = Celery("ctxadmin")
app.config_from_object("django.conf:settings", namespace="CELERY")
