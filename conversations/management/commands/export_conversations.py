from argparse import ArgumentParser
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from django.core.management import BaseCommand, CommandError

from conversations.ingest import exporting
from conversations.ingest.progress import Bar
from conversations.models import Conversation
from conversations.signals import exported


class Command(BaseCommand):
    help = "Write conversations as JSON Lines that import again without loss."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path)
        parser.add_argument("--user", help="Only this user's conversations.")

    def handle(self, *args: Any, file: Path, user: str | None, **options: Any) -> None:
        conversations = Conversation.objects.filter(user_id=user) if user else Conversation.objects.all()
        count = 0
        try:
            # Written beside its place and then moved there, so that a failure leaves an earlier export whole.
            with (
                NamedTemporaryFile(
                    "w", encoding="utf-8", dir=file.parent, prefix=file.name, delete=False
                ) as draft,
                Bar(file.name, conversations.count()) as bar,
            ):
                for count, line in enumerate(exporting.lines(conversations), 1):
                    draft.write(line)
                    bar.show(count)
            Path(draft.name).replace(file)
        except OSError as error:
            raise CommandError(f"Cannot write {file}: {error.strerror}.") from None
        exported.send(Conversation, user_id=user or "")
        self.stdout.write(f"{file}: {count:,} conversations.")
