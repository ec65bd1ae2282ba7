from importlib import import_module

from django.apps import AppConfig
from django.db.backends.signals import connection_created

from ctxkit import write_queue


class KitConfig(AppConfig):
    name = "ctxkit"
    verbose_name = "Background work"

    def ready(self) -> None:
        import_module("ctxkit.caches")
        connection_created.connect(write_queue.install)
