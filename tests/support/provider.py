import json
import subprocess

from tests.support.ports import free_port, is_listening
from tests.support.programs import missing, program
from tests.support.server import ROOT
from tests.support.waiting import wait_until

FOLDER = ROOT / "tests" / "provider"


class Provider:
    """node-oidc-provider as a process on loopback, which sends people back to the site at `site_url`."""

    client_id, client_secret = "ctxadmin", "a secret for tests"

    def __init__(self, folder, site_url):
        if not (FOLDER / "node_modules").exists():
            missing("the provider that `make bots` installs")
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._people = folder / "people.json"
        self._arguments = [str(self.port), f"{site_url}/accounts/sso/callback/", self._people]

    def knows(self, **claims_by_subject):
        self._people.write_text(json.dumps(claims_by_subject))

    def __enter__(self):
        self.process = subprocess.Popen([program("node"), FOLDER / "server.js", *self._arguments])
        wait_until(lambda: is_listening(self.port) or self.process.poll() is not None, 120, "the provider")
        assert self.process.poll() is None
        return self

    def __exit__(self, *exception):
        self.process.kill()
        self.process.wait()
