from importlib import import_module

from django.apps import AppConfig


class KitConfig(AppConfig):
    name = "ctxkit"
    verbose_name = "Background work"

    def ready(self) -> None:
        import_module("ctxkit.caches")
