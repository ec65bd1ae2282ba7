"""A release's client and its manual's examples run, unchanged, against today's code."""

import json

import pytest

from tests.fixtures.releases import RELEASES
from tests.support.manual import demo_site, examples, pages, run_example
from tests.support.server import ROOT

pytestmark = pytest.mark.services

BOT = """
import anthropic, ctxadmin_client
from ctxadmin_client import Ctxadmin, conversation

ctxadmin = Ctxadmin(app="shop", timeout=60)
claude = anthropic.Anthropic(middleware=[ctxadmin.recorder], max_retries=1)
for text in ["My order is 48213.", "Where is it?"]:
    assert ctxadmin.budget("old-bot").allowed
    with conversation("old-bot", "s"):
        claude.messages.create(**ctxadmin.context("old-bot", "s", text, system="Be brief."))
assert ctxadmin.flush(60) and not ctxadmin.dropped and not ctxadmin.shortened
assert not ctxadmin.budget("old-bot").allowed
print(ctxadmin_client.__file__)
"""


@pytest.fixture(scope="module", params=RELEASES, ids=str)
def site(request, tmp_path_factory):
    with demo_site(tmp_path_factory.mktemp("programs")) as site:
        site.release = request.param
        yield site


def test_its_manuals_examples_run(site, tmp_path, subtests):
    """test_docs.py runs those that today's manual has word for word, but with today's client."""
    current = {script for page in pages(ROOT) for script in examples(page).values()}
    for page, scripts in json.loads(site.release.read("examples.json")).items():
        for language, script in scripts.items():
            if script not in current or "ctxadmin_client" in script:
                with subtests.test(page=page, language=language):
                    run_example(
                        site, language, script, cwd=tmp_path, client=site.release.folder / "client.zip"
                    )


def test_its_client_records_retries_fetches_contexts_and_sees_a_budget(site, tmp_path):
    site.api.put("/api/v1/users/old-bot/budget", json={"daily_usd": "0.01", "block": True}).raise_for_status()
    site.claude.fail(429, "rate_limit_error", headers={"retry-after-ms": "1"})
    client = site.release.folder / "client.zip"

    assert run_example(site, "python", BOT, cwd=tmp_path, client=client).startswith(str(client))

    [chat] = site.api.get("/api/v1/conversations", params={"user_id": "old-bot"}).json()["items"]
    stored = chat["app"], chat["message_count"], chat["failed_calls"], chat["cost_usd"]
    assert stored == ("shop", 4, 1, "0.012")
    assert any("48213" in str(each) and "Where is it?" in str(each) for each in site.claude.requests)
