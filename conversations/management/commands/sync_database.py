from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError

from conversations.transfer.progress import Bar
from conversations.transfer.sync import database
from conversations.transfer.sync.passes import Sync


class Command(BaseCommand):
    help = "Read what is new in an application's own PostgreSQL tables. Nothing is written to them."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("url", nargs="?", metavar="URL", help="Default: CTXADMIN_SYNC_DATABASE_URL.")
        parser.add_argument("--app", help="The bot's label. Default: CTXADMIN_SYNC_APP.")
        parser.add_argument(
            "--all", action="store_true", help="Read every row again. Nothing is added twice."
        )

    def handle(self, *args: Any, url: str | None, app: str | None, **options: Any) -> None:
        if not (url := url or settings.SYNC_DATABASE_URL):
            raise CommandError("Give the database's URL, or set CTXADMIN_SYNC_DATABASE_URL.")
        with database.connect(url) as theirs, Bar(theirs.name) as bar:
            syncing = Sync(theirs, app or settings.SYNC_APP, everything=options["all"])
            for count in syncing.run():
                bar.show(count)
            name = theirs.name
        self.stdout.write(f"{name}: {syncing.tally}")
        for pk, cause in syncing.problems.items():
            self.stderr.write(f"Conversation {pk}: {cause}")
        if syncing.problems:
            raise CommandError("Everything else was read. Each sync tries the refused conversations again.")
