"""`ctxadmin serve`, a real provider and Chromium, each a process of its own."""

from contextlib import closing

import pytest
from playwright.sync_api import expect

from tests.browser.test_every_page import faults
from tests.support.provider import Provider
from tests.support.server import PASSWORD, Installation

pytestmark = pytest.mark.services

LONG_NAME = "someone.with.a.rather.long.name@a-subsidiary.example.com"


@pytest.fixture(scope="module")
def site(browser, tmp_path_factory):
    with closing(Installation(tmp_path_factory.mktemp("site"))) as site:
        site.provider = Provider(site.folder, site.url)
        site.environment |= {
            "CTXADMIN_OIDC_ISSUER": site.provider.url,
            "CTXADMIN_OIDC_CLIENT_ID": Provider.client_id,
            "CTXADMIN_OIDC_CLIENT_SECRET": Provider.client_secret,
            "CTXADMIN_OIDC_NAME": "Sample ID",
            "CTXADMIN_OIDC_FINANCE_GROUPS": "money",
        }
        site.serve("--role", "web")  # The provider is not running yet.
        yield site
    assert "Traceback" not in site.server.output, site.server.output


def through_provider(page, person):
    page.context.clear_cookies()
    page.goto("/costs/alerts/")
    page.get_by_role("link", name="Sign in with Sample ID").click()
    page.get_by_label("Person").fill(person)
    page.get_by_role("button", name="Continue").click()


def test_people_sign_in_at_the_provider_and_the_local_admin_without_it(visitor, site):
    page = visitor
    with site.provider as provider:
        provider.knows(stranger={"groups": ["sales"]}, bookkeeper={"email": LONG_NAME, "groups": ["money"]})
        through_provider(page, "stranger")
        expect(page.get_by_role("alert")).to_contain_text("none of your groups has access")
        assert faults(page) == []

        through_provider(page, "bookkeeper")
        expect(page.get_by_role("heading", level=1)).to_have_text("Alerts")
        assert page.request.get("/conversations/").status == 403
        page.get_by_role("button", name="Sign out").click()

    page.get_by_role("link", name="Sign in with Sample ID").click()
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    page.get_by_label("Username").fill("admin")
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Sign in").click()
    page.get_by_role("link", name="People").click()

    people = page.get_by_role("list", name="People").get_by_role("listitem")
    expect(people).to_contain_text(["admin", "Finance"])
    assert faults(page) == []
    page.set_viewport_size({"width": 360, "height": 800})
    expect(page.get_by_role("button", name=f"Switch off {LONG_NAME}")).to_be_in_viewport(ratio=1)
