from django.apps import AppConfig


class KitConfig(AppConfig):
    name = "ctxkit"
    verbose_name = "Background work"
