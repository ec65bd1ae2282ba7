"""The manual's examples run, and its links and its list of routes are true."""

import os
import re
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from ctxadmin.api import api
from tests.support.claude import FakeClaude
from tests.support.server import ROOT, Installation

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RUNNERS = {"sh": ["bash", "-euo", "pipefail", "-c"], "python": [sys.executable, "-c"]}
DJANGO = "import django; django.setup()\n"


def examples(page):
    """A page's examples in one language are one script, since each may build on those before it."""
    fences = [token for token in MarkdownIt().parse(page.read_text()) if token.type == "fence"]
    for language in RUNNERS:
        if script := "\n".join(fence.content for fence in fences if fence.info == language):
            yield pytest.param(language, script, id=f"{page.name}-{language}")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with FakeClaude() as claude:
        folder = tmp_path_factory.mktemp("docs")
        site = Installation(folder, ANTHROPIC_API_KEY="sk-ant-test", ANTHROPIC_BASE_URL=claude.url)
        with closing(site):
            site.serve("--demo")
            yield site


@pytest.mark.services
@pytest.mark.parametrize(("language", "script"), [each for page in PAGES for each in examples(page)])
def test_the_examples_run(site, tmp_path, language, script):
    environment = site.environment | {
        "CTXADMIN_URL": site.url,
        "CTXADMIN_KEY": site.key,
        "DJANGO_SETTINGS_MODULE": "ctxadmin.settings",
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        "PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "client")]),
    }
    source = f'ctxadmin() {{ python -m ctxadmin "$@"; }}\n{script}' if language == "sh" else DJANGO + script
    ran = subprocess.run(
        [*RUNNERS[language], source], env=environment, cwd=tmp_path, capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stdout + ran.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading_in_it(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


def test_the_api_page_names_every_route():
    page = (ROOT / "docs" / "api.md").read_text()
    paths = [path.removeprefix("/api/v1") for path in api.get_openapi_schema(path_prefix="")["paths"]]
    assert paths
    assert [path for path in paths if f" {path}`" not in page] == []
