from argparse import ArgumentParser
from dataclasses import replace
from pathlib import Path
from typing import Any

from django.core.management import BaseCommand, CommandError

from conversations.formats.files import Options
from conversations.transfer.forms import OptionsForm, read_mapping
from conversations.transfer.importing import Tally, import_file
from conversations.transfer.progress import Bar
from ctxkit.errors import Refused


class Command(BaseCommand):
    help = "Import conversations from JSON Lines, JSON or CSV files. Importing a file again adds nothing."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("files", metavar="FILE", nargs="+", type=Path)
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

    def handle(self, *args: Any, files: list[Path], **options: Any) -> None:
        form = OptionsForm(options)
        if not form.is_valid():
            raise CommandError(" ".join(f"--{name}: {errors[0]}" for name, errors in form.errors.items()))
        chosen = replace(form.options(), columns=_mapping(options["column"]))
        if refused := sum(self._import(path, chosen) for path in files):
            raise CommandError(f"Refused: {refused:,}. What was accepted has been kept.")

    def _import(self, path: Path, options: Options) -> int:
        tally = Tally()
        try:
            with path.open("rb") as file, Bar(path.name, path.stat().st_size) as bar:
                for problem in import_file(file, path.name, options, tally, bar.show):
                    with bar.hidden():
                        self.stderr.write(f"{path}: {problem}")
        except OSError as error:
            self.stderr.write(f"{path}: {error.strerror or error}.")
            return 1
        self.stdout.write(f"{path}: {tally}")
        for note in tally.notes:
            self.stdout.write(f"  {note}")
        return tally.refused


def _mapping(flags: list[str]) -> dict[str, str]:
    parts = [flag.partition("=") for flag in flags]
    if not all(equals for _, equals, _ in parts):
        raise CommandError("--column: Write FIELD=NAME, such as question=Enquiry.")
    try:
        return read_mapping((field.strip(), name) for field, _, name in parts)
    except Refused as error:
        raise CommandError(f"--column: {error}") from None
