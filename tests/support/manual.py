"""The manual's pages, and the examples in them."""

import os
import re
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

from markdown_it import MarkdownIt

from tests.support.claude import FakeClaude
from tests.support.server import ROOT, Installation

RUNNERS = {"sh": ["bash", "-euo", "pipefail", "-c"], "python": [sys.executable, "-c"]}
PREAMBLES = {"sh": 'ctxadmin() { python -m ctxadmin "$@"; }\n', "python": "import django; django.setup()\n"}
PRODUCT_IMPORT = re.compile(r"(from|import) (ctxadmin|conversations|costs|ctxkit|django)\b")


def pages(root):
    return [root / "README.md", *sorted((root / "docs").glob("*.md"))]


def fences(page, info):
    """The page's code blocks of one kind, as one script, since an example may build on those before it."""
    tokens = MarkdownIt().parse(page.read_text())
    return "\n".join(token.content for token in tokens if token.type == "fence" and token.info == info)


def examples(page):
    return {language: script for language in RUNNERS if (script := fences(page, language))}


@contextmanager
def demo_site(folder):
    """What the examples count on: the demo, and a key for Claude."""
    with FakeClaude() as claude:
        site = Installation(folder, ANTHROPIC_API_KEY="sk-ant-test", ANTHROPIC_BASE_URL=claude.url)
        with closing(site):
            site.serve("--demo")
            site.claude = claude
            yield site


def run_example(site, language, script, *, cwd, client):
    """Returns what it printed. `client` is where Python finds `ctxadmin_client`."""
    environment = site.environment | {
        "CTXADMIN_URL": site.url,
        "CTXADMIN_KEY": site.key,
        "DJANGO_SETTINGS_MODULE": "ctxadmin.settings",
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        "PYTHONPATH": os.pathsep.join([str(ROOT), str(client)]),
    }
    is_a_bot = language == "python" and not PRODUCT_IMPORT.search(script)
    source = script if is_a_bot else PREAMBLES[language] + script
    ran = subprocess.run(
        [*RUNNERS[language], source], env=environment, cwd=cwd, capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout
