from importlib import import_module

from django.apps import AppConfig
from django.db.models.signals import post_migrate


class ProjectConfig(AppConfig):
    name = "ctxadmin"
    verbose_name = "Access and operations"

    def ready(self) -> None:
        import_module("ctxadmin.checks")
        import_module("ctxadmin.access.audit")
        import_module("ctxadmin.access.offboarding")
        import_module("ctxadmin.privacy.redaction")
        post_migrate.connect(import_module("ctxadmin.access.roles").create_groups, sender=self)
