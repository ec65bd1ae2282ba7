from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management import BaseCommand

from ctxadmin.access import audit
from ctxadmin.operations import backups


class Command(BaseCommand):
    help = "Load a file that `backup` wrote, into SQLite or PostgreSQL. Stop `serve` first."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path)
        parser.add_argument("--replace", action="store_true", help="Wipe what the database holds now.")

    def handle(self, *, file: Path, replace: bool, **options: Any) -> None:
        rows = backups.restore(file, replace=replace)
        audit.record(audit.COMMAND_LINE, audit.Action.CHANGED, "ctxadmin restore")
        self.stdout.write(f"Restored {rows:,} rows from {file}.")
