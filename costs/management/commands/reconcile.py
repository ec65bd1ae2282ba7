import sys
from argparse import ArgumentParser
from datetime import date
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError
from django.template.defaultfilters import pluralize

from costs.invoice import comparison, console_export, cost_report, gaps
from costs.invoice.billed import Bill
from ctxkit import jobs, money
from ctxkit.errors import Refused

LISTED = 20


class Command(BaseCommand):
    help = "Read what Anthropic billed, and compare it with what was recorded. No charge changes."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "file",
            nargs="?",
            help="The Console's cost export, or - for standard input. Without it, the cost report is read "
            "with ANTHROPIC_ADMIN_KEY.",
        )
        for flag, name in (("--from", "first"), ("--to", "last")):
            parser.add_argument(
                flag, dest=name, type=date.fromisoformat, metavar="DATE", help=f"The report's {name} UTC day."
            )
        parser.add_argument("--check", action="store_true", help="Fail if a day that is over has a gap.")

    def handle(
        self, *args: Any, file: str | None, first: date | None, last: date | None, check: bool, **options: Any
    ) -> None:
        if file and (first or last):
            raise CommandError("--from and --to choose days of the cost report. A file is read whole.")
        try:
            bill = _from_file(file) if file else cost_report.read(first, last)
        except (Refused, jobs.Retry, OSError) as error:
            raise CommandError(f"{str(error).rstrip('.')}. Nothing was stored.") from None
        if not bill.days:
            self.stdout.write("The cost report has no days in that range.")
            return
        bill.save()
        found = self._report(min(bill.days), max(bill.days))
        if check and (count := sum(gap.is_settled for gap in found)):
            raise CommandError(f"The bill and the record differ in {count:,} place{pluralize(count)}.")

    def _report(self, first: date, last: date) -> list[gaps.Gap]:
        whole, found = comparison.compare(first, last), gaps.between(first, last)
        billed, recorded = money.display(whole.billed_nanos), money.display(whole.recorded_nanos)
        self.stdout.write(f"{first} to {last} (UTC): {billed} billed, {recorded} recorded.")
        for gap in sorted(found, key=lambda gap: -abs(gap.nanos))[:LISTED]:
            self.stdout.write(gap.sentence)
        more = f"{len(found) - LISTED:,} smaller gaps are at" if len(found) > LISTED else "See"
        link = f"{settings.BASE_URL}{comparison.url(first, last)}"
        self.stdout.write(f"{more} {link}" if found else "Every day and model matches.")
        return found


def _from_file(name: str) -> Bill:
    if name == "-":
        return console_export.read(sys.stdin.buffer)
    with Path(name).open("rb") as file:
        return console_export.read(file)
