"""A run on real Celery workers."""

import csv
import re
from contextlib import closing

import pytest

from tests.support.chats import order_talk
from tests.support.server import Installation
from tests.support.waiting import wait_until

pytestmark = pytest.mark.services

CHATS = 30


def replayed(page):
    progress = re.search(r"(\d+) of \d+ conversations replayed", page.text)
    return int(progress[1]) if progress else CHATS


def test_a_run_that_is_killed_midway_finishes_after_a_restart_with_the_commands_figures(tmp_path):
    with closing(Installation(tmp_path)) as site:
        site.serve()
        for number in range(CHATS):
            said = enumerate([*order_talk(30 + number), "Which order was it?", "It was 48213."])
            messages = [{"role": "assistant" if at % 2 else "user", "content": text} for at, text in said]
            site.api.post(
                "/api/v1/conversations", json={"user_id": "u", "messages": messages}
            ).raise_for_status()
        operator = site.sign_in()
        form = {"limit": CHATS, "strategies": ["hybrid", "token_window"], "budgets": "400 500 600 700"}
        run = operator.post("/lab/new/", data=form).headers["Location"]
        wait_until(lambda: replayed(operator.get(run)), what="the first conversation")
        site.server.kill()
        unfinished = "from conversations.models import LabRun; print(LabRun.objects.get().state)"
        assert site.run("shell", "--no-imports", "-c", unfinished).stdout.strip() == "running"

        site.serve()
        options = ["--strategy=hybrid", "--strategy=token_window", "--budget", form["budgets"]]
        site.run("replay", *options, "--csv", "command.csv")
        wait_until(lambda: "Cost against facts kept" in operator.get(run).text, 180, "the run")
        lines = operator.get(f"{run}results.csv").text.splitlines()
        assert lines == (tmp_path / "command.csv").read_text().splitlines()
        assert {row["conversations"] for row in csv.DictReader(lines)} == {str(CHATS)}
