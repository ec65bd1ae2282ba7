from argparse import ArgumentParser
from typing import Any

from django.core.management import BaseCommand

from ctxadmin.demo import loading


class Command(BaseCommand):
    help = "Add sample conversations, once. They cause no mail and no paid call."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--again", action="store_true", help="Add them afresh, dated up to today.")

    def handle(self, *, again: bool, **options: Any) -> None:
        if again or not loading.was_loaded():
            self.stdout.write("Adding sample data. This takes some seconds, and happens once.")
            self.stdout.flush()
            self.stdout.write(f"Added {loading.load()} sample conversations.")
