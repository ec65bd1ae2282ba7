"""What pip makes of the repository runs from any folder, with this environment's dependencies."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import closing
from decimal import Decimal
from pathlib import Path

import pytest

from tests.support.manual import fences
from tests.support.ports import free_port
from tests.support.programs import program
from tests.support.server import ROOT, Installation

pytestmark = pytest.mark.services

PACKAGES = ["ctxadmin", "conversations", "costs", "ctxkit"]


def pip(*arguments):
    command = [sys.executable, "-m", "pip", *arguments, "--no-deps", "--no-build-isolation", "--no-index"]
    subprocess.run([*command, "--no-cache-dir", "--quiet"], check=True)


def source_files(root):
    found = (path for package in PACKAGES for path in (root / package).rglob("[!.]*"))
    return {path.relative_to(root) for path in found if path.is_file() and path.suffix != ".pyc"}


def commit_working_tree(copy):
    git = program("git")
    left_out = shutil.ignore_patterns(".git", ".venv", ".*_cache", "__pycache__", "tests", "docs")
    shutil.copytree(ROOT, copy, ignore=left_out)
    settings = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for arguments in (["init", "-q"], ["add", "."], [*settings, "commit", "-qm", "Everything"]):
        subprocess.run([git, *arguments], cwd=copy, check=True)
    return copy


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """Where pip put the wheel that it built from a git URL. The repository is gone."""
    folder = tmp_path_factory.mktemp("install")
    repository = commit_working_tree(folder / "repository")
    pip("wheel", f"git+{repository.as_uri()}", "--wheel-dir", folder)
    shutil.rmtree(repository)
    [wheel] = folder.glob("*.whl")
    pip("install", wheel, "--target", folder / "installed")
    return folder / "installed"


@pytest.fixture(scope="module")
def site(installed):
    command, folder = [installed / "bin/ctxadmin"], installed.parent / "elsewhere"
    with closing(Installation(folder, command, from_scratch=True, PYTHONPATH=os.fspath(installed))) as site:
        site.gateway_port = free_port()
        site.serve("--demo", "--gateway-port", str(site.gateway_port))
        yield site


def test_it_holds_the_packages_whole_and_nothing_else(installed):
    packages = {each.name for each in installed.iterdir() if each.suffix != ".dist-info"}
    assert packages == {"bin", *PACKAGES}
    assert source_files(ROOT) <= source_files(installed)  # The demo's scripts among them.


def test_it_serves_its_pages_and_their_files(installed, site):
    where = "from django.conf import settings as s; print(s.TEMPLATES[0]['DIRS'], s.STATICFILES_DIRS[0])"
    assert site.run("shell", "-v0", "-c", where).stdout.count(str(installed)) == 2
    operator = site.sign_in()
    paths = ["/", "/conversations/", "/costs/", "/lab/", "/connect/", "/api/docs", "/admin/"]
    pages = "".join(operator.get(path, follow_redirects=True).raise_for_status().text for path in paths)
    files = set(re.findall(r'"(/static/[^"#]+)', pages))
    assert any("plotly" in name for name in files)
    assert {operator.get(name).status_code for name in files} == {200}


def test_the_manuals_first_steps_end_in_a_saving(installed, site, tmp_path):
    page = ROOT / "docs/start.md"
    (tmp_path / "bot.py").write_text(fences(page, 'python title="bot.py"'))
    ports = {":8000": f":{site.port}", ":8100": f":{site.gateway_port}"}
    script = re.sub("|".join(ports), lambda port: ports[port[0]], fences(page, "bash"))
    path = os.pathsep.join(map(str, [installed / "bin", Path(sys.executable).parent, os.environ["PATH"]]))

    ran = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", script],
        env=site.environment | {"PATH": path},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )

    assert ran.returncode == 0, ran.stdout + ran.stderr
    before, after = map(json.loads, ran.stdout.splitlines()[-2:])
    assert before["calls"] == after["calls"] == 25
    assert 0 < Decimal(after["total_usd"]) < Decimal(before["total_usd"]) / 4
    assert {each.name for each in site.folder.iterdir()} == {"data", "serve-0.log"}  # Nothing where it ran.
