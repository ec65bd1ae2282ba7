from argparse import ArgumentParser
from typing import Any

from django.core.management import BaseCommand

from ctxadmin.access import audit
from ctxadmin.privacy import erasure, scrubbing


class Command(BaseCommand):
    help = "Delete all that a user said, and keep their spend under an anonymous id."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("user_id")
        parser.add_argument("--yes", action="store_true", help="Erase. Without it, only show what is stored.")

    def handle(self, *, user_id: str, yes: bool, **options: Any) -> None:
        stored = erasure.stored_data(user_id)
        if stored.shared_tags_notice:
            self.stderr.write(stored.shared_tags_notice)
        if not yes:
            self.stdout.write(f"Stored: {stored}.\nAdd --yes to erase them for good.")
            return
        stored = erasure.erase(user_id, actor=audit.COMMAND_LINE, how="ctxadmin erase_user")
        if not scrubbing.scrub():  # There may be no worker.
            self.stderr.write("The database is busy, so a worker will clear its free space later.")
        self.stdout.write(f"Erased: {stored}.\nThe calls are kept under an anonymous id.")
