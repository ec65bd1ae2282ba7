import csv
import io

import pytest
from django.core.management import call_command

from conversations.context import STRATEGIES
from conversations.models import LabRun, Policy
from ctxkit.errors import Refused
from tests.conversations.lab.chats import order_chat

pytestmark = pytest.mark.django_db


def replay(*arguments):
    output = io.StringIO()
    call_command("replay", *arguments, stdout=output)
    return output.getvalue()


def test_it_tries_every_strategy_and_keeps_the_run(tmp_path):
    order_chat(30)
    output = replay("--csv", tmp_path / "out.csv")
    run = LabRun.objects.get()
    assert run.state == "done"
    assert "Full history is the cheapest over this conversation" in output
    assert output.endswith(f"{run.get_absolute_url()}\n")
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines()))
    assert sorted(row["server_edit"] or row["strategy"] for row in rows) == sorted(
        [*STRATEGIES, "compaction", "tool_clearing"]
    )
    assert all(row["candidate"] in output for row in rows)


def test_it_takes_the_lists_filters_and_a_sweep():
    wanted, _ = order_chat(3, app="shop"), order_chat(3)
    replay(
        "--app", "shop", "--search", "48213", "--strategy", "summary", "--budget", "2k", "--budget", "4,000"
    )
    run = LabRun.objects.get()
    assert run.replays.get().conversation == wanted
    assert [each.name for each in run.candidates.all()[2:]] == [
        "summary at 2,000 tokens",
        "summary at 4,000 tokens",
    ]


def test_a_named_policy_is_tried_alone_and_its_name_is_not_markup():
    order_chat(3)
    Policy.objects.create(name="[bold]Lean", strategy="last_turns")
    assert "[bold]Lean (last_turns at 10 turns)" in replay("--policy", "[bold]Lean")
    assert LabRun.objects.get().candidates.count() == 3


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (["--policy", "Absent"], "No policy is named"),
        (["--since", "soon"], "Enter a valid date"),
        (["--budget", "5"], "5 is outside"),
        (["--keep", "101"], "less than or equal to 100"),
        (["--user", "nobody"], "No conversation"),
    ],
)
def test_a_bad_option_is_named_before_any_work(arguments, reason):
    order_chat(3)
    with pytest.raises(Refused, match=reason):
        replay(*arguments)
    assert not LabRun.objects.exists()
