from argparse import ArgumentParser
from typing import Any

from django.core.management import BaseCommand, CommandError
from django.utils import timezone

from conversations.models import Upload
from conversations.transfer import added, undoing, uploads
from conversations.transfer.progress import Bar
from ctxkit import money
from ctxkit.errors import Refused


class Command(BaseCommand):
    help = (
        "Remove what an import added, charges included. With no number, list the imports that can be undone."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("number", nargs="?", type=int, help="As the import's report gives it.")
        parser.add_argument(
            "--yes", action="store_true", help="Undo it. Without this, only show what it added."
        )

    def handle(self, *, number: int | None, yes: bool, **options: Any) -> None:
        if number is None:
            recent = filter(undoing.can_undo, Upload.objects.order_by("-pk"))
            self.stdout.write("\n".join(map(_describe, recent)) or "No import can be undone.")
            return
        if not (upload := Upload.objects.filter(pk=number).first()):
            raise CommandError(f"There is no import {number}. An import is forgotten after 14 days.")
        try:
            undoing.check(upload)
        except Refused as error:
            raise CommandError(str(error)) from None
        self.stdout.write(_describe(upload))
        if yes:
            self._undo(upload)
        else:
            self._ask(upload)

    def _ask(self, upload: Upload) -> None:
        said, billed = added.to_transcripts(upload.pk), added.to_charges(upload.pk)
        self.stdout.write(
            f"It added conversations: {said.new:,}. Messages: {said.messages:,}. Calls: {said.calls:,}. "
            f"Charges: {billed['charges']:,}, costing {money.display(billed['cost_nanos'])}.\n"
            "Add --yes to remove them for good. What other routes or imports rely on is kept. These stay too:"
        )
        self.stdout.write("\n".join(f"  {each}" for each in undoing.WHAT_STAYS))

    def _undo(self, upload: Upload) -> None:
        with Bar(upload.name) as bar:
            outcome = undoing.undo(upload, actor=uploads.COMMAND_LINE, progress=bar.show)
        self.stdout.write("\n  ".join([str(outcome), *outcome.notes]))


def _describe(upload: Upload) -> str:
    at = timezone.localtime(upload.created_at)
    return f"Import {upload.pk}: {upload.name}, by {upload.author}, {at:%Y-%m-%d %H:%M}"
