from django.apps import AppConfig

from costs import converters


class CostsConfig(AppConfig):
    name = "costs"

    def ready(self) -> None:
        converters.register()
