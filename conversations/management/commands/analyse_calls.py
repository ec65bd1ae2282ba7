import math
from argparse import ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand

from conversations.analysis import due, profiling


class Command(BaseCommand):
    help = "Find the cache misses, token parts and prompt versions of the calls that are still due."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--again", action="store_true", help="of all calls, as after a new time zone")

    def handle(self, *args: Any, again: bool, **options: Any) -> None:
        if again:
            due.mark_all()
        count = due.calls().count()
        profiling.catch_up(seconds=math.inf)
        self.stdout.write(f"Analysed {count:,} calls.")
