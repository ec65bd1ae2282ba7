from datetime import timedelta
from decimal import Decimal
from random import Random

import pytest

from conversations.analysis import findings, profiling, prompt_lines, releases, versioning
from conversations.models import Exchange, PromptVersion
from tests.support.cache_bots import START, TOOLS, prose, record
from tests.support.claude import message

pytestmark = pytest.mark.django_db

RULES = "\n".join(["You are a sample shop's agent.", *(prose(Random(n), 2) for n in range(8))])
OLD, NEW = (f"{RULES}\nRefunds are given for {days} days." for days in (30, 14))


def chats(prompts, *, turns=2, user=lambda n: f"user-{n}", tools=lambda n: [], minutes=10, **labels):
    """One chat for each prompt, which may be a function of the turn."""
    calls = []
    for number, prompt in enumerate(prompts):
        said = []
        for turn in range(turns):
            said = [*said, {"role": "user", "content": f"What about item {number}-{turn}?"}]
            reply = f"Item {number}-{turn} is on its way to you."
            system = prompt(turn) if callable(prompt) else prompt
            calls.append(
                {
                    "user_id": user(number),
                    "session_id": f"s{number}",
                    "app": "shop",
                    "created_at": (START + timedelta(minutes=minutes * number + turn)).isoformat(),
                    "request": {
                        "model": "claude-sonnet-4-6",
                        "system": system,
                        "tools": tools(number),
                        "messages": said,
                    },
                    "response": message(reply),
                    **labels,
                }
            )
            said = [*said, {"role": "assistant", "content": reply}]
    return calls


def found(api, calls, at_once):
    """The conversations of each version, oldest first."""
    for start in range(0, len(calls), at_once):
        record(calls[start : start + at_once])
        profiling.catch_up(seconds=60)
    return [item["conversations"] for item in reversed(api.get("/prompts").json()["items"])]


def articles(number, pool):
    return "\n".join(prose(Random(f"article {n}"), 2) for n in Random(number).sample(range(pool), 2))


VARYING = {
    "nothing": lambda prompt, n: prompt,
    "the time": lambda prompt, n: lambda turn: f"Current time: 2026-12-01 09:{n:02}:{turn:02}\n{prompt}",
    "the date in words": lambda prompt, n: f"Today is Tuesday, December {1 + n // 4}, 2026.\n{prompt}",
    "the date in German": lambda prompt, n: f"Heute ist der {1 + n // 4}.12.2026\n{prompt}",
    "a counter": lambda prompt, n: lambda turn: f"{prompt} This is request {100 * n + turn}.",
    "a name": lambda prompt, n: f"{prompt}\nYou are helping {'abcdefghijklmnopqrstuvwxyz'[n] * 5} today.",
    "a plan": lambda prompt, n: f"{prompt}\nPlan: {'free' if n % 7 else 'gold'}",
    "a language": lambda prompt, n: f"{prompt}\nAnswer in {Random(n).choice(['French', 'German', 'Thai'])}.",
    "articles": lambda prompt, n: lambda turn: f"{prompt}\n{articles(9 * n + turn, 40)}",
}


@pytest.mark.parametrize(
    ("varying", "at_once"), [*((name, 9) for name in VARYING), ("a name", 1000), ("articles", 1000)]
)
def test_a_lasting_edit_makes_a_version_and_a_line_that_varies_makes_none(api, varying, at_once):
    prompts = [VARYING[varying](OLD if n < 13 else NEW, n) for n in range(26)]
    assert found(api, chats(prompts), at_once) == [13, 13]


@pytest.mark.parametrize("at_once", [1, 1000])
@pytest.mark.parametrize(
    ("prompts", "expected"),
    [
        ([OLD, OLD, OLD, NEW, NEW], [3, 2]),
        ([OLD, NEW], [1, 1]),
        ([OLD] * 3 + [f"{OLD}\nBe kind."] * 3 + [RULES] * 3, [3, 3, 3]),
        ([OLD] * 3 + [NEW] * 3 + [OLD] * 3, [6, 3]),
        ([f"{OLD}\nYou are helping {name}." for name in ("Ann", "Bo", "Cy", "Di")], [4]),
    ],
    ids=["an edit", "two chats", "a line added and two removed", "a rollback", "names"],
)
def test_versions_are_found_in_very_little_traffic(api, prompts, expected, at_once):
    assert found(api, chats(prompts), at_once) == expected


def test_one_users_many_chats_make_no_version_of_their_name(api):
    users = ["Ann", "Bo", "Cy", *["Di"] * 14, "Ann"]
    calls = chats([f"{OLD}\nYou are helping {name}." for name in users], turns=1, user=users.__getitem__)
    assert found(api, calls, 3) == [len(users)]


def test_an_app_that_names_no_users_still_has_versions(api):
    assert found(api, chats([OLD] * 4 + [f"{OLD}\nBe kind."] * 4, user=lambda n: "everyone"), 3) == [4, 4]


def test_a_version_that_runs_beside_the_old_one_is_told_apart(api):
    prompts = [OLD] * 12 + [NEW, OLD, OLD] * 5 + [NEW] * 3
    assert found(api, chats(prompts, turns=1), 2) == [22, 8]


def test_chats_that_keep_their_prompt_through_a_release_keep_their_version(api):
    calls = chats([OLD] * 4 + [NEW] * 4, turns=6, minutes=1)
    assert found(api, sorted(calls, key=lambda call: call["created_at"]), 5) == [4, 4]


def test_a_new_tool_makes_a_version_and_the_order_of_tools_makes_none(api):
    def tools(number):
        own = TOOLS if number >= 4 else TOOLS[:-1]
        return Random(number).sample(own, len(own))

    assert found(api, chats([OLD] * 8, tools=tools), 1000) == [4, 4]


@pytest.mark.parametrize("at_once", [4, 1000])
def test_a_few_of_many_tools_chosen_for_each_chat_make_no_version(api, at_once):
    calls = chats([OLD] * 14, turns=1, tools=lambda number: Random(number).sample(TOOLS, 2))
    assert found(api, calls, at_once) == [14]


def test_moving_the_time_to_the_end_makes_a_version(api):
    now = "Current time: 2026-12-01 09:00"
    assert found(api, chats([f"{now}\n{OLD}"] * 3 + [f"{OLD}\n{now}"] * 3), 1000) == [3, 3]


def test_versions_stand_when_their_calls_are_no_longer_among_those_that_are_read(api, monkeypatch):
    monkeypatch.setattr(versioning, "MOST_CALLS", 6)
    assert found(api, chats([f"{OLD}\nBe kind."] * 5 + [OLD] * 8), 2) == [5, 8]


def test_each_agent_has_versions_of_its_own_and_their_costs_add_up(api):
    record(chats([OLD, OLD, NEW, NEW]) + chats(["Is this abusive?"] * 2, turns=1, agent="guardrail"))

    items = api.get("/prompts?app=shop").json()["items"]

    assert sorted((each["agent"], each["number"], each["calls"]) for each in items) == [
        ("guardrail", 1, 2),
        ("main", 1, 4),
        ("main", 2, 4),
    ]
    assert sum(Decimal(each["cost_usd"]) for each in items) == Decimal(api.get("/spend").json()["total_usd"])
    assert findings.version_of(Exchange.objects.main().latest("created_at").pk).pk == items[0]["id"]


def test_a_conversation_counts_once_in_any_period_that_it_touches(api):
    calls = chats([OLD], turns=3)
    for day, call in enumerate(calls):
        call["created_at"] = (START + timedelta(days=day)).isoformat()
    record(calls)

    for first, count in (("2026-12-01", 3), ("2026-12-02", 2), ("2026-12-03", 1)):
        [item] = api.get("/prompts", {"from": first}).json()["items"]
        assert (item["conversations"], item["calls"], item["first_seen"][:10]) == (1, count, "2026-12-01")
    assert api.get("/prompts?from=2026-12-04").json()["items"] == []


def test_a_versions_text_leaves_out_what_varies(api):
    prompts = [
        f"It is now 09:0{n}.\n{OLD}\nYou are helping {name}. Be kind.\nCustomer: {name}"
        for n, name in enumerate(["Ann", "Bo", "Cy"])
    ]
    found(api, chats(prompts), 1000)

    text = releases.text_of_version(PromptVersion.objects.get()).text

    assert text == f"It is now ….\n{OLD}\n{releases.VARIES} Be kind.\nCustomer: …"


@pytest.mark.parametrize(
    "line", ["We open at 9:00.", "The winter sale of all tents ends on 2026-12-31.", "Refunds take 14 days."]
)
def test_a_fixed_time_or_number_is_part_of_the_prompt(line):
    assert prompt_lines.blanked(line) == line
