from argparse import ArgumentParser
from typing import Any

from django.core.management import BaseCommand

from ctxadmin.gateway import recorder, spool, status


class Command(BaseCommand):
    help = "Show what the gateway's spool holds on this machine."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        action = parser.add_mutually_exclusive_group()
        action.add_argument(
            "--record", action="store_true", help="Record what waits, and try again what was set aside."
        )
        action.add_argument("--discard", action="store_true", help="Delete what was set aside, uncharged.")

    def handle(self, *, record: bool, discard: bool, **options: Any) -> None:
        if record:
            for path in spool.paths(spool.BAD):
                spool.move(path, spool.READY)
            spool.recover()
            recorder.record_waiting()
            status.report()
        if discard:
            self.stdout.write(f"Discarded: {spool.delete_bad(older_than=0):,}.")
        contents = spool.Gauge().measure()
        self.stdout.write(
            f"In flight: {contents.in_flight:,}. Waiting: {contents.waiting:,}. Set aside: {contents.bad:,}."
        )
        for path in spool.paths(spool.BAD):
            self.stdout.write(str(path))
