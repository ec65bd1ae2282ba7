"""The manual's examples run, and its links and its list of routes are true."""

import re

import pytest

from ctxadmin.api import api
from tests.support.manual import demo_site, examples, pages, run_example
from tests.support.server import ROOT

PAGES = pages(ROOT)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with demo_site(tmp_path_factory.mktemp("docs")) as site:
        yield site


@pytest.mark.services
@pytest.mark.parametrize(
    ("language", "script"),
    [
        pytest.param(language, script, id=f"{page.name}-{language}")
        for page in PAGES
        for language, script in examples(page).items()
    ],
)
def test_the_examples_run(site, tmp_path, language, script):
    run_example(site, language, script, cwd=tmp_path, client=ROOT / "client")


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
