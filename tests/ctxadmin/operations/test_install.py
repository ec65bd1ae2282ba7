"""What pip makes of the repository runs from any folder, with this environment's dependencies."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import closing

import pytest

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


@pytest.fixture
def repository(tmp_path):
    """The working tree as it would be committed."""
    git, copy = program("git"), tmp_path / "repository"
    left_out = shutil.ignore_patterns(".git", ".venv", ".*_cache", "__pycache__", "tests", "docs")
    shutil.copytree(ROOT, copy, ignore=left_out)
    settings = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for arguments in (["init", "-q"], ["add", "."], [*settings, "commit", "-qm", "Everything"]):
        subprocess.run([git, *arguments], cwd=copy, check=True)
    return copy


def test_a_wheel_built_from_a_git_url_serves_its_pages_and_their_files(repository, tmp_path):
    pip("wheel", f"git+{repository.as_uri()}", "--wheel-dir", tmp_path)
    shutil.rmtree(repository)
    [wheel], installed = tmp_path.glob("*.whl"), tmp_path / "installed"
    pip("install", wheel, "--target", installed)
    packages = {each.name for each in installed.iterdir() if each.suffix != ".dist-info"}
    assert packages == {"bin", *PACKAGES}

    assert source_files(ROOT) <= source_files(installed)  # The demo's scripts among them.

    command = [installed / "bin/ctxadmin"]
    with closing(Installation(tmp_path / "elsewhere", command, PYTHONPATH=os.fspath(installed))) as site:
        where = "from django.conf import settings as s; print(s.TEMPLATES[0]['DIRS'], s.STATICFILES_DIRS[0])"
        assert site.run("shell", "-v0", "-c", where).stdout.count(str(installed)) == 2
        site.serve("--demo", "--role", "web")
        operator = site.sign_in()
        paths = ["/", "/conversations/", "/costs/", "/lab/", "/connect/", "/api/docs", "/admin/"]
        pages = "".join(operator.get(path, follow_redirects=True).raise_for_status().text for path in paths)
        files = set(re.findall(r'"(/static/[^"#]+)', pages))
        assert any("plotly" in name for name in files)
        assert {operator.get(name).status_code for name in files} == {200}
