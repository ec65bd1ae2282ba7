import os
import sys
from argparse import ArgumentParser
from functools import partial
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, call_command
from django.db import OperationalError

from ctxadmin.access.accounts import FIRST_USERNAME, create_first_operator
from ctxadmin.demo import loading, stand_in
from ctxadmin.errors import is_outage
from ctxadmin.gateway import snapshot, spool
from ctxadmin.operations import database, processes
from ctxadmin.operations.address import Address
from ctxadmin.operations.supervisor import Supervisor, Target
from ctxadmin.operations.warmup import warm_up
from ctxkit import jobs
from ctxkit.errors import Refused

ROLES = ["web", "worker", "beat"]
GATEWAY = "gateway"


class Command(BaseCommand):
    help = "Migrate, make the first operator, and run the web server and the background workers."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--demo", action="store_true", help="Add sample data, once.")
        parser.add_argument("--host", default="127.0.0.1", help="Default: %(default)s.")
        parser.add_argument("--port", default=8000, type=int, help="Default: %(default)s.")
        parser.add_argument(
            "--gateway-port", type=int, help="Also serve the Messages API, through the gateway, on this port."
        )
        parser.add_argument(
            "--role",
            action="append",
            choices=[*ROLES, GATEWAY],
            dest="roles",
            help="Run only this part. May be given more than once. Default: web, worker and beat.",
        )

    def handle(
        self,
        *,
        demo: bool,
        host: str,
        port: int,
        gateway_port: int | None,
        roles: list[str] | None,
        **options: Any,
    ) -> None:
        roles = list(dict.fromkeys([*(roles or ROLES), *([] if gateway_port is None else [GATEWAY])]))
        address = Address(host, port)
        gateway = _gateway_address(roles, address, gateway_port)
        if "web" in roles:
            address = address.resolve_free()
            self.save_address(address)
        self.check()
        has_migrated = self.migrate(roles)
        if needs_demo := demo and not loading.was_loaded():
            call_command("load_demo", stdout=self.stdout)
        if has_migrated or needs_demo:
            self.start_afresh()  # Or every process would inherit the memory that this took.
        greeting = (
            self.startup_message(address)
            if "web" in roles
            else f"ctxadmin is running as {' and '.join(roles)}."
        )
        if gateway:
            settings.GATEWAY_ADDRESS_FILE.write_text(gateway.url)
            greeting += f"\nThe gateway is at {settings.GATEWAY_URL or gateway.url}"
            greeting += f"\n\n{stand_in.invitation(gateway.url)}" if demo and loading.is_present() else ""
            warm_up()  # Four processes then share one tokenizer, and none loads it while calls wait.
        database.disconnect()
        with Supervisor(_targets(roles, address) | _gateway_targets(gateway)) as supervisor:
            if gateway:
                supervisor.watch(until=gateway.is_listening)
            if "web" in roles:
                supervisor.watch(until=address.is_listening)
            self.stdout.write(greeting)
            self.stdout.flush()
            supervisor.watch()

    def migrate(self, roles: list[str]) -> bool:
        """A gateway that has run here before starts without the database, so that its bots go on."""
        try:
            return database.migrate()
        except OperationalError as error:
            if not (roles == [GATEWAY] and is_outage(error) and snapshot.is_saved()):
                raise
            self.stderr.write("The database is unavailable. Calls will wait in the spool.")
            return False

    def save_address(self, address: Address) -> None:
        """Make this the address of links in mail, unless CTXADMIN_BASE_URL names one."""
        if not settings.BASE_URL_IS_SET and address.url != settings.BASE_URL:
            settings.ADDRESS_FILE.write_text(address.url)
            self.start_afresh()  # Other settings follow from it, and they have all been read by now.

    def start_afresh(self) -> None:
        database.disconnect()
        self.stdout.flush()
        os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])

    def startup_message(self, address: Address) -> str:
        password = create_first_operator()
        if password is None:
            hint = f"Forgot the password? `ctxadmin changepassword {FIRST_USERNAME}` resets it."
        elif settings.ADMIN_PASSWORD:
            hint = "Password: as in CTXADMIN_ADMIN_PASSWORD"
        else:
            hint = f"Password: {password}\n  The password is shown only this once."
        proxied = "" if address.url == settings.BASE_URL else f" (listening on {address.url})"
        return (
            f"\nctxadmin is running at {settings.BASE_URL}{proxied}\n\n"
            f"  Username: {FIRST_USERNAME}\n  {hint}\n\n"
            f"Its data is in {settings.DATA_DIR}. Ctrl-C stops it."
        )


def _targets(roles: list[str], address: Address) -> dict[str, Target]:
    by_role: dict[str, dict[str, Target]] = {
        "web": {"web": partial(processes.web, address.host, address.port)},
        "worker": {f"{queue} worker": partial(processes.worker, queue) for queue in (jobs.QUICK, jobs.SLOW)},
        "beat": {"beat": processes.beat},
    }
    if "worker" in roles and settings.BROKER_IS_EMBEDDED:  # One machine, where memory is what counts.
        together = partial(processes.worker, jobs.QUICK, jobs.SLOW, with_beat="beat" in roles)
        by_role |= {"worker": {"worker": together}, "beat": {}}
    return {name: target for role in roles for name, target in by_role.get(role, {}).items()}


def _gateway_address(roles: list[str], web: Address, port: int | None) -> Address | None:
    """With no web server beside it, the gateway may take its port from --port."""
    if GATEWAY not in roles:
        return None
    if "web" in roles and port in (None, web.port):
        raise Refused("The gateway needs a port of its own. Give it one with --gateway-port.")
    if port is None:
        return web.resolve_free()
    return Address(web.host, port).resolve_free("--gateway-port")


def _gateway_targets(address: Address | None) -> dict[str, Target]:
    """Calls that an earlier gateway left in the spool are recorded even if none runs now."""
    if address is None:
        return {"recorder": processes.recorder} if spool.has_entries() else {}
    return {GATEWAY: partial(processes.gateway, address.host, address.port), "recorder": processes.recorder}
