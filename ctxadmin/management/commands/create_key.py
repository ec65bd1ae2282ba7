from argparse import ArgumentParser
from typing import Any

from django.core.management import BaseCommand

from ctxadmin.models import ApiKey


class Command(BaseCommand):
    help = "Make an API key, and print it as the last line. Only its hash is stored."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", help="What will use the key, such as support-bot.")
        parser.add_argument(
            "--scope",
            choices=ApiKey.Scope.values,
            default=ApiKey.Scope.FULL,
            help="A record key can add calls and messages, and read none. "
            "A gateway key can only call Claude through the gateway, and a metrics key only read metrics. "
            "Default: full.",
        )

    def handle(self, *, name: str, scope: str, **options: Any) -> None:
        key, secret = ApiKey.issue(name, scope)
        self.stdout.write(f"The key for {key} is shown only this once:\n{secret}")
