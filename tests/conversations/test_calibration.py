from datetime import timedelta

import pytest
import time_machine
from django.conf import settings
from django.utils import timezone

from conversations.calibration import calibrate_tokens
from conversations.context.calibration import count_request
from conversations.models import TokenFactor
from ctxadmin import celery_app
from ctxkit import jobs
from tests.support.chats import saved_chat
from tests.support.claude import message

PROSE = "The lamp comes in matt and in gloss. " * 150
IMAGE = {"type": "image", "source": {"type": "url", "url": "https://example.com/lamp.png"}}


@pytest.fixture
def record(api):
    def record(*ratios, model="claude-sonnet-4-6", content=PROSE, **fields):
        for ratio in ratios:
            request = {"model": model, "messages": [{"role": "user", "content": content}], **fields}
            billed = round(count_request(request) * ratio)
            usage = {"input_tokens": 10, "cache_read_input_tokens": billed - 10, "output_tokens": 5}
            response = message(model=model, usage=usage)
            call = {"user_id": "u", "session_id": response["id"], "request": request, "response": response}
            assert api.post("/calls", call).status_code < 300

    return record


@pytest.fixture
def learn(run_jobs):
    def learn():
        calibrate_tokens()
        run_jobs()
        return dict(TokenFactor.objects.values_list("family", "factor"))

    return learn


def test_each_family_learns_the_median_of_its_calls(record, learn):
    record(1.29, 1.3, 1.31, 1.3, 9)
    record(1.5, 1.5, model="claude-opus-4-8")
    record(1.5, model="us.anthropic.claude-opus-4-8-v1:0")
    assert learn() == {"sonnet-4-6": 1.3, "opus-4-8": 1.5}


@pytest.mark.parametrize(("ratio", "factor"), [(0.8, 0.9), (3, 1.8)])
def test_a_factor_stays_within_bounds(record, learn, ratio, factor):
    record(ratio, ratio, ratio)
    assert learn() == {"sonnet-4-6": factor}


@pytest.mark.parametrize(
    "fields",
    [
        {"content": PROSE[:3000]},
        {"content": [IMAGE, {"type": "text", "text": PROSE}]},
        {"content": PROSE * 4, "tools": [{"type": "web_search_20250305", "name": "web_search"}]},
        {"context_management": {"edits": []}},
    ],
)
def test_only_large_text_only_calls_teach(record, learn, fields):
    record(1.5, 1.5, 1.5, **fields)
    assert learn() == {}


def test_two_calls_are_too_few(record, learn):
    record(1.5, 1.5)
    assert learn() == {}


@pytest.mark.parametrize(("later", "tomorrow"), [(1.5, 1.5), (1.22, 1.2)])
def test_a_factor_changes_at_most_daily_and_not_for_a_trifle(record, learn, later, tomorrow):
    record(*[1.2] * 3)
    learn()
    record(*[later] * 4)
    assert learn() == {"sonnet-4-6": 1.2}
    with time_machine.travel(timezone.now() + timedelta(days=1)):
        assert learn() == {"sonnet-4-6": tomorrow}


def test_contexts_are_counted_with_the_learnt_factor(api, record, learn):
    path = f"/conversations/{saved_chat(PROSE).pk}/context"
    before = api.post(path, {}).json()["tokens"]
    record(1.65, 1.65, 1.65)
    learn()
    assert api.post(path, {}).json()["tokens"] == pytest.approx(before * 1.5, abs=2)


def test_a_worker_knows_the_engines_jobs_and_beat_runs_its_tasks():
    celery_app.loader.import_default_modules()
    tasks = {calibrate_tokens.name, "conversations.summaries.tasks.follow_policies"}
    assert tasks <= settings.CELERY_BEAT_SCHEDULE.keys() & celery_app.tasks.keys()
    assert {"calibrate", "embed", "remember", "summarise"} <= jobs.registry.keys()
