"""One page of each kind that links lead to, empty and full: in light and dark, and at phone width."""

from urllib.parse import urlsplit

import pytest
from axe_playwright_python.sync_playwright import Axe
from django.urls import resolve

pytestmark = pytest.mark.services

LINKS = "[...document.querySelectorAll('a[href]')].filter(a => a.origin == origin).map(a => a.href)"
DRAWN = "[...document.querySelectorAll('[data-plotly]')].every(chart => chart.querySelector('svg'))"
VIOLATIONS = "options => axe.run(options).then(results => results.violations)"
NOT_OURS = ("admin", "api")


def kinds_of_page(page):
    """Shows each in turn, and yields its name."""
    waiting, seen = ["/"], set()
    while waiting:
        url = waiting.pop(0)
        view = resolve(urlsplit(url).path)
        if view.view_name in seen or view.namespace in NOT_OURS:
            continue
        seen.add(view.view_name)
        answer = page.request.get(url)
        assert answer.ok, url
        if answer.headers["content-type"].startswith("text/html"):
            page.goto(url)
            page.wait_for_function(f"() => {DRAWN}")
            waiting += page.evaluate(LINKS)
            yield view.view_name


def faults(page):
    def serious(**options):
        violations = page.evaluate(VIOLATIONS, {"resultTypes": ["violations"], **options})
        grave = [each for each in violations if each["impact"] in ("serious", "critical")]
        return [f"{each['id']}: {each['nodes'][0]['html'][:150]}" for each in grave]

    page.evaluate(Axe().axe_script)
    found = serious()
    page.emulate_media(color_scheme="dark")
    page.set_viewport_size({"width": 390, "height": 800})
    found += serious(runOnly=["color-contrast", "scrollable-region-focusable"])
    if page.evaluate("document.documentElement.scrollWidth > innerWidth"):
        found.append("wider than a phone")
    page.emulate_media(color_scheme="light")
    page.set_viewport_size({"width": 1280, "height": 800})
    return found


@pytest.mark.parametrize(
    ("site", "among_them"),
    [
        ("empty", {"conversations:list", "costs:index"}),
        ("demo", {"contextmap:index", "summaries:index", "lab:candidate", "costs:charge", "apps:agent"}),
    ],
    ids=["empty", "demo"],
    indirect=["site"],
    scope="module",
)
def test_no_page_has_a_serious_fault(operator, among_them):
    by_page = {name: faults(operator) for name in kinds_of_page(operator)}
    assert among_them <= set(by_page)
    assert {name: found for name, found in by_page.items() if found} == {}


@pytest.mark.parametrize("site", ["empty"], indirect=True)
def test_the_check_notices_faults(operator):
    operator.evaluate("document.querySelector('h1').style.cssText = 'width: 600px; color: #111'")
    operator.evaluate("document.querySelector('img').removeAttribute('alt')")
    kinds = [fault.partition(":")[0] for fault in faults(operator)]
    assert kinds == ["image-alt", "color-contrast", "wider than a phone"]
