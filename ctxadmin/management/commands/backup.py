from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management import BaseCommand, CommandError

from ctxadmin.access import audit
from ctxadmin.operations import backups, database


class Command(BaseCommand):
    help = "Write the whole installation to one file, while it runs. `restore` reads it into either database."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, help="Such as ctxadmin-backup.gz.")

    def handle(self, *, file: Path, **options: Any) -> None:
        if database.has_no_tables():
            raise CommandError("The database is empty. Check CTXADMIN_DATA_DIR and DATABASE_URL.")
        try:
            rows = backups.write(file)
        except OSError as error:
            raise CommandError(f"Cannot write {file}: {error.strerror}.") from None
        audit.record(audit.COMMAND_LINE, audit.Action.EXPORTED, "ctxadmin backup")
        self.stdout.write(f"{file}: {rows:,} rows.")
