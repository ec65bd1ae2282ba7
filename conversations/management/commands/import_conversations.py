from argparse import ArgumentParser
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from django.core.management import BaseCommand, CommandError

from conversations.formats.files import Options, Problem
from conversations.transfer import scratch, undoing, uploads
from conversations.transfer.forms import OptionsForm, read_mapping
from conversations.transfer.importing import Tally, counting, import_file
from conversations.transfer.progress import Bar
from ctxkit.errors import Refused
from ctxkit.models import Cancelled


class Command(BaseCommand):
    help = "Import conversations from JSON Lines, JSON or CSV files. Importing a file again adds nothing."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("files", metavar="FILE", nargs="+", type=Path)
        parser.add_argument(
            "--dry-run", action="store_true", help="Show what would be added. Change nothing."
        )
        parser.add_argument("--user", help="The user id of records that name none.")
        parser.add_argument("--model", help="The model of records that name none.")
        parser.add_argument("--encoding", help="For a file that is not Unicode: cp1252, gb18030 and so on.")
        parser.add_argument("--date-order", choices=["day-first", "month-first"], help="For 01/02/2026.")
        parser.add_argument(
            "--column",
            metavar="FIELD=NAME",
            action="append",
            default=[],
            help="The column that holds a field, such as question=Enquiry. With no name, none does.",
        )

    def handle(self, *args: Any, files: list[Path], dry_run: bool, **options: Any) -> None:
        form = OptionsForm(options)
        if not form.is_valid():
            raise CommandError(" ".join(f"--{name}: {errors[0]}" for name, errors in form.errors.items()))
        chosen = replace(form.options(), columns=_mapping(options["column"]))
        # The files share a dry run's database, since each may repeat or continue those before it.
        with scratch.database() if dry_run else nullcontext():
            refused = sum(self._import(path, chosen, at, dry_run=dry_run) for at, path in enumerate(files, 1))
        if dry_run:
            self.stdout.write("This was a dry run. Nothing was changed.")
        if refused:
            raise CommandError(
                f"Refused: {refused:,}.{'' if dry_run else ' What was accepted has been kept.'}"
            )

    def _import(self, path: Path, options: Options, number: int, *, dry_run: bool) -> int:
        def show(problem: Problem) -> None:
            with bar.hidden():
                self.stderr.write(f"{path}: {problem}")

        upload, tally = None, Tally()
        try:
            with path.open("rb") as file, Bar(path.name, path.stat().st_size) as bar:
                if dry_run:
                    with counting(number, tally):
                        for problem in import_file(file, path.name, options, tally, bar.show):
                            show(problem)
                else:
                    upload, tally = uploads.import_here(
                        file, path.name, options, uploads.Watcher(bar.show, show)
                    )
        except OSError as error:
            self.stderr.write(f"{path}: {error.strerror or error}.")
            return 1
        except Cancelled:
            raise CommandError(f"{path}: The import was stopped. What it had read was kept.") from None
        self.stdout.write("\n  ".join([f"{path}: {tally}", tally.billing, *tally.notes]))
        if upload and undoing.can_undo(upload):
            self.stdout.write(f"  To undo it: ctxadmin undo_import {upload.pk}")
        return tally.refused


def _mapping(flags: list[str]) -> dict[str, str]:
    parts = [flag.partition("=") for flag in flags]
    if not all(equals for _, equals, _ in parts):
        raise CommandError("--column: Write FIELD=NAME, such as question=Enquiry.")
    try:
        return read_mapping((field.strip(), name) for field, _, name in parts)
    except Refused as error:
        raise CommandError(f"--column: {error}") from None
