from argparse import ArgumentParser
from typing import Any

from django.core.management import BaseCommand, CommandError
from django.utils import timezone

from costs import rebuilding


class Command(BaseCommand):
    help = "Make the totals equal the sums of their charges. Run it after changing CTXADMIN_TIME_ZONE."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--check", action="store_true", help="Change nothing, and fail if a day is wrong."
        )

    def handle(self, *args: Any, check: bool, **options: Any) -> None:
        step = rebuilding.check if check else rebuilding.rebuild
        days, discrepancies = rebuilding.days(), 0
        for discrepancy in filter(None, map(step, days)):
            self.stdout.write(str(discrepancy))
            discrepancies += 1
        share = f"{discrepancies:,} of {len(days):,} days ({timezone.get_current_timezone_name()})"
        if not check:
            rebuilding.recheck_budgets()
            self.stdout.write(f"Rebuilt {share}. The totals are right.")
        elif discrepancies:
            raise CommandError(f"Wrong: {share}. Run this without --check to rebuild them.")
        else:
            self.stdout.write(f"The totals are right on all {len(days):,} days.")
