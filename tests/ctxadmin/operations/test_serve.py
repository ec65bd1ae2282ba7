import re
import signal
import socket
from contextlib import closing

import httpx2
import psutil
import pytest

from tests.support.ports import is_listening
from tests.support.server import Installation
from tests.support.waiting import wait_until

pytestmark = pytest.mark.services


@pytest.fixture
def site(tmp_path):
    """With nothing set but its data folder."""
    unset = {"CTXADMIN_BASE_URL": "", "CTXADMIN_ADMIN_PASSWORD": ""}
    with closing(Installation(tmp_path, from_scratch=True, **unset)) as site:
        yield site


def have_ended(processes):
    return all(not each.is_running() or each.status() == psutil.STATUS_ZOMBIE for each in processes)


def test_the_first_start_prints_a_password_that_works_and_later_ones_say_how_to_reset_it(site):
    first = site.serve()
    assert f"running at {site.url}\n" in first.output
    [password] = re.findall(r"Password: (\S+)", first.output)
    operator = site.sign_in(password=password)
    assert operator.get("/static/css/theme.css").status_code == 200

    processes = first.processes()
    assert first.stop(signal.SIGINT) == 0
    assert have_ended(processes)
    assert "Traceback" not in first.output

    second = site.serve()
    assert password not in second.output
    assert "ctxadmin changepassword admin" in second.output
    assert operator.get("/").status_code == 200


def test_other_commands_link_to_the_address_that_was_served(site):
    site.serve()
    asked = site.run("shell", "-v0", "-c", "from django.conf import settings; print(settings.BASE_URL)")
    assert asked.stdout.strip() == site.url
    assert httpx2.get(f"{site.url}/", headers={"Host": "elsewhere.example"}).status_code == 400


def test_a_taken_port_gets_one_line(site):
    with socket.create_server(("127.0.0.1", site.port), reuse_port=True):
        result = site.run("serve", "--port", site.port, check=False)
    assert result.returncode == 1
    assert result.stdout + result.stderr == (
        f"Port {site.port} is already in use. Choose another with --port.\n"
    )


def test_processes_that_die_are_started_again_and_none_outlives_serve(site):
    server = site.serve()
    supervisor, *children = server.processes()
    for child in children:
        child.kill()
    wait_until(lambda: server.output.count("Starting it again") == len(children) and is_listening(site.port))
    assert httpx2.get(f"{site.url}/healthz", timeout=60).status_code == 200

    processes = server.processes()
    supervisor.kill()
    wait_until(lambda: have_ended(processes))


def test_a_key_can_be_made_before_the_first_start(site):
    assert site.key.startswith("ctx_")
    assert site.key.encode() not in b"".join(path.read_bytes() for path in site.data_dir.glob("*.sqlite3*"))
