from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from django.core.management import BaseCommand, CommandError
from django.db.models import QuerySet

from conversations.models import Conversation
from conversations.signals import exported
from conversations.transfer import exporting, trace_data
from conversations.transfer.progress import Bar


class Command(BaseCommand):
    help = "Write conversations as JSON Lines that import again without loss."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path)
        parser.add_argument("--user", help="Only this user's, with what is kept of their recent traces.")

    def handle(self, *args: Any, file: Path, user: str | None, **options: Any) -> None:
        conversations = Conversation.objects.filter(user_id=user) if user else Conversation.objects.all()
        if file.exists() and not file.is_file():
            raise CommandError(f"Cannot write {file}: it is not a regular file.")
        try:
            # Written beside its place and then moved there, so that a failure leaves an earlier export whole.
            with TemporaryDirectory(dir=file.resolve().parent) as folder:
                draft = Path(folder, file.name)
                count = _write(conversations, draft, user)
                draft.replace(file.resolve())
        except OSError as error:
            raise CommandError(f"Cannot write {file}: {error.strerror}.") from None
        exported.send(Conversation, user_id=user or "")
        self.stdout.write(f"{file}: {count:,} conversations.")


def _write(conversations: QuerySet[Conversation], path: Path, user: str | None) -> int:
    count = 0
    path.touch(0o600)
    with path.open("w", encoding="utf-8") as file, Bar(path.name, conversations.count()) as bar:
        for count, line in enumerate(exporting.lines(conversations), 1):
            file.write(line)
            bar.show(count)
        if user and (traces := trace_data.export(user)):
            file.write(exporting.line_of(traces))
    return count
