"""A release's export imports whole into today's code."""

import io
from copy import deepcopy

import pytest
from django.core.management import call_command

from conversations.models import Policy, Probe
from tests.fixtures import answers
from tests.fixtures.releases import RELEASES
from tests.releases.comparing import differences


@pytest.fixture(params=RELEASES, ids=str)
def release(request, db):
    if str(request.param) == "0.1.0":  # Its export only names a policy.
        policy = {"strategy": "last_turns", "max_turns": 2, "placement": "messages", "cache": False}
        Policy.objects.create(name="Sample: two turns", **policy)
        Policy.objects.filter(pk=Policy.objects.default().pk).update(strategy="hybrid")
    call_command("import_conversations", request.param.folder / "export.jsonl", stdout=io.StringIO())
    return request.param


def conversations(api):
    return answers.of_conversations(lambda path: api.get(path).json(), lambda *sent: api.post(*sent).json())


def test_its_conversations_give_the_same_answers(release, api):
    now, then = conversations(api), deepcopy(release.notes["answers"]["conversations"])
    for chat in then.values():
        for row in chat["exchanges"] + chat["summaries"] + chat["memory"] + chat.get("feedback", []):
            del row["id"]  # An export does not carry these.
    assert now.keys() == then.keys()
    assert differences(now, then, str(release)) == []
    assert Probe.objects.get().keywords == "48213"


def test_importing_it_again_and_sending_its_calls_again_add_nothing(release, api):
    before = conversations(api), api.get("/spend").json()
    call_command("import_conversations", release.folder / "export.jsonl", stdout=io.StringIO())
    calls = [body for path, body in release.notes["sent"] if path == "/api/v1/calls" and "request" in body]
    assert {api.post("/calls", call).json()["duplicate"] for call in calls} == {True}
    assert (conversations(api), api.get("/spend").json()) == before
