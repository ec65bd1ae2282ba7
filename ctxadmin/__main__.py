"""The `ctxadmin` command: `manage.py` under another name."""

import gc
import os
import signal
import sys

import django
from django.core.exceptions import ImproperlyConfigured
from django.core.management import BaseCommand, ManagementUtility, get_commands
from django.db import OperationalError

from ctxadmin.operations import database
from ctxkit.errors import Refused

APPS_WITH_DATA = {"ctxadmin", "conversations", "costs", "django.contrib.auth"}
NO_AUTOMATIC_MIGRATION = {"serve", "backup", "restore", "help", "--help", "-h"}


class Utility(ManagementUtility):
    def fetch_command(self, subcommand: str) -> BaseCommand:
        """Create the tables on first use, so that `create_key` or an import may come before `serve`."""
        command = super().fetch_command(subcommand)
        words = {*self.argv[:2], *(word for word in self.argv if word.startswith("-"))}
        if (
            get_commands()[subcommand] in APPS_WITH_DATA
            and not words & NO_AUTOMATIC_MIGRATION
            and database.has_no_tables()
        ):
            database.migrate()
        return command


def main() -> None:
    gc.set_threshold(50_000)  # At Python's few hundred allocations, collecting takes a fifth of a start.
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "ctxadmin.settings")
    try:
        django.setup()
        Utility(["ctxadmin", *sys.argv[1:]]).execute()
    except (Refused, ImproperlyConfigured) as error:
        sys.exit(str(error))
    except OperationalError as error:
        sys.exit(f"The database is unavailable: {error}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


if __name__ == "__main__":
    main()
