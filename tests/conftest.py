import gc
import time

import hypothesis
import pytest
from django.test import Client

from conversations.arrivals.tally import tally
from conversations.models.app import usage_only_apps
from ctxadmin import celery_app
from ctxadmin.models import ApiKey
from ctxkit import jobs
from tests.support.claude import FakeClaude
from tests.support.smtp import Mailbox

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=50
)
hypothesis.settings.load_profile("seeded")

gc.set_threshold(50_000)  # At Python's few hundred allocations, collecting takes a tenth of the run.

DATABASE_FIXTURES = {"db", "transactional_db", "live_server"}


def pytest_itemcollected(item):
    if item.get_closest_marker("django_db") or DATABASE_FIXTURES & set(item.fixturenames):
        item.add_marker("database")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Files that start services go first, so that none is left to run alone at the end."""
    slow = {item.path for item in items if item.get_closest_marker("services")}
    items.sort(key=lambda item: item.path not in slow)
    gc.freeze()


@pytest.fixture(autouse=True)
def _no_state_from_other_tests():
    tally.take()
    usage_only_apps.remember(frozenset(), time.monotonic())


class ApiClient(Client):
    """Sends JSON with a key, to paths under /api/v1 unless they name their own root."""

    def generic(self, method, path, *args, **kwargs):
        root = "" if path.startswith(("/api/", "/v1/")) else "/api/v1"
        return super().generic(method, root + path, *args, **kwargs)

    def post(self, path, data=None, content_type="application/json", **kwargs):
        return super().post(path, data, content_type, **kwargs)

    def put(self, path, data="", content_type="application/json", **kwargs):
        return super().put(path, data, content_type, **kwargs)


@pytest.fixture
def api_key(db):
    return ApiKey.issue("tests")[1]


@pytest.fixture
def api(api_key):
    return ApiClient(headers={"Authorization": f"Bearer {api_key}"})


@pytest.fixture
def run_jobs():
    """Call it to run every job that is due, here and now."""
    celery_app.loader.import_default_modules()

    def run():
        while jobs.run_next(jobs.QUICK) or jobs.run_next(jobs.SLOW):
            pass

    return run


@pytest.fixture
def claude(settings):
    """A key is set, and the real SDK reaches a local stand-in for the Messages API."""
    with FakeClaude() as server:
        settings.ANTHROPIC_API_KEY = "sk-ant-test"
        settings.ANTHROPIC_BASE_URL = server.url
        yield server


@pytest.fixture
def smtp(settings):
    """Mail goes to a real SMTP server on loopback."""
    with Mailbox() as mailbox:
        settings.EMAIL_BACKEND = "django.core.mail.backends.smtp.EmailBackend"
        settings.EMAIL_HOST, settings.EMAIL_PORT = "127.0.0.1", mailbox.port
        yield mailbox
