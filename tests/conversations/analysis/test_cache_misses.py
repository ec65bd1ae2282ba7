from copy import deepcopy
from datetime import datetime, timedelta
from decimal import Decimal
from random import Random

import pytest

from conversations.analysis import findings, profiling
from conversations.models import CacheMiss, Exchange
from costs.reports.selection import Selection
from ctxkit import money
from tests.support import cache_bots
from tests.support.cache_bots import (
    FAULTS,
    MARKER,
    MODEL,
    PROMPT,
    SOUND,
    START,
    Bot,
    bill,
    made_up_chats,
    record,
)

pytestmark = pytest.mark.django_db

CHATS = made_up_chats(8, turns=(5, 6))
LONG_CHATS = made_up_chats(2, turns=(12, 14))


def misses(api, **query):
    answer = api.get("/cache-misses", query).json()
    assert answer["complete"]
    return answer["items"]


def wasted(item):
    return money.to_nanos(Decimal(item["wasted_usd"]))


def two_calls(first=None, second=None, *, gap=30, request=None, response=None):
    """A turn, and the next one with these changes. Each usage is (uncached, read, written)."""
    [one, two] = deepcopy(Bot("bot").calls(made_up_chats(1, turns=(2, 2))))
    two["created_at"] = (datetime.fromisoformat(one["created_at"]) + timedelta(seconds=gap)).isoformat()
    names = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
    for call, counts in ((one, first or (0, 0, 4000)), (two, second or (0, 0, 4200))):
        call["response"]["usage"] = {**dict(zip(names, counts, strict=True)), "output_tokens": 10}
    two["request"] |= request or {}
    two["response"] |= response or {}
    return [one, two]


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_named_and_priced(api, fault):
    chats = LONG_CHATS if fault in ("sliding window", "marker on the prompt only") else CHATS[:4]
    calls = Bot("bot", fault).calls(chats)
    record(calls)

    found = misses(api)

    assert [item["cause"] for item in found] == [FAULTS[fault]]
    assert wasted(found[0]) == pytest.approx(bill(calls) - bill(Bot("bot").calls(chats)), rel=0.3)


@pytest.mark.parametrize("habit", SOUND)
def test_a_sound_bot_has_no_finding(api, habit):
    record(Bot("bot", habit, since=2 * (habit == "one release")).calls(CHATS[:4]))
    assert misses(api) == []


def test_a_bot_that_is_only_busier_has_no_finding(api):
    record(Bot("bot", seconds_between_chats=0.5).calls(CHATS))
    assert misses(api) == []


def test_a_release_among_running_chats_is_listed_apart(api):
    before = Bot("bot", seconds_between_chats=280).calls(CHATS)
    last = deepcopy(before.pop())
    last["request"]["system"][0]["text"] += " Be kind."
    last["response"]["usage"] |= cache_bots.Api().usage(last["request"], START)
    record([*before, last])

    assert misses(api) == []
    [expected] = findings.cache_findings(Selection.all_time(), with_expected=True)
    assert (expected.cause, expected.kind, expected.calls) == ("system_changed", "release", 1)


def test_a_release_that_only_later_calls_show_to_be_one_makes_no_finding(api):
    for call in Bot("bot", "one release", since=3, seconds_between_chats=60).calls(made_up_chats(7, (1, 1))):
        record([call])
        profiling.catch_up(seconds=60)

    assert misses(api) == []
    assert list(CacheMiss.objects.values_list("cause", "kind")) == [("system_changed", "release")]


def test_a_model_that_is_chosen_once_for_each_conversation_is_no_fault(api):
    calls = Bot("bot", seconds_between_chats=60).calls(made_up_chats(2, (1, 1)))
    calls[1]["request"]["model"] = calls[1]["response"]["model"] = cache_bots.OTHER_MODEL
    calls[1]["response"]["usage"] |= cache_bots.Api().usage(calls[1]["request"], START)
    record(calls)
    assert misses(api) == []


@pytest.mark.parametrize("share", [0, 0.5, 1])
def test_a_change_anywhere_in_a_prompt_of_one_long_line_is_priced(api, share):
    line = PROMPT.replace(".", "").replace("\n", " ")
    calls, at = two_calls(), round(share * len(line))
    for call, name in zip(calls, ["Bo", "Annabel"], strict=True):
        call["request"]["system"][0]["text"] = f"{line[:at]} {name} {line[at:]}"
    record(calls)
    [item] = misses(api)
    assert item["tokens"] == pytest.approx(4000, rel=0.1)


def test_a_short_unmarked_history_is_listed_apart_until_it_outweighs_the_prompt(api):
    calls = Bot("bot", "marker on the prompt only").calls(made_up_chats(1, (6, 6)))
    record(calls[:3])
    assert misses(api) == []
    [expected] = findings.cache_findings(Selection.all_time(), with_expected=True)
    assert expected.kind == "short_history"

    record(calls[3:])

    [item] = misses(api)
    assert item["calls"] > expected.calls
    assert datetime.fromisoformat(item["first_seen"]) - expected.first_seen < timedelta(seconds=1)


@pytest.mark.parametrize(
    ("changed", "cause", "others"),
    [
        (["tools", "system"], "tools_changed", "The system prompt"),
        (["system", "messages"], "system_changed", "Earlier messages"),
        (["model", "tools", "tool_choice"], "model_changed", "The tools and a setting"),
        (["system"], "system_changed", None),
    ],
)
def test_the_faults_behind_the_first_are_mentioned(api, changed, cause, others):
    first, *rest = two_calls()[1]["request"]["messages"]
    faults = {
        "model": cache_bots.OTHER_MODEL,
        "tools": cache_bots.TOOLS[::-1],
        "system": [text(f"Hello.\n{PROMPT}")],
        "tool_choice": {"type": "none"},
        "messages": [{**first, "content": "In other words."}, *rest],
    }
    request = {name: faults[name] for name in changed}
    record(two_calls(request=request, response={"model": request.get("model", MODEL)}))
    [item] = misses(api)
    assert item["cause"] == cause
    assert f". {others} changed too." in item["detail"] if others else "changed too" not in item["detail"]


def test_a_marker_is_not_said_to_be_enough_for_a_prompt_that_changes(api):
    calls = two_calls((4000, 0, 0), (4200, 0, 0))
    for call, ending in zip(calls, ["One.", "Two."], strict=True):
        request = call["request"]
        request["system"] = [text(PROMPT, {}), text(ending, {})]
        request["messages"][-1]["content"][-1].pop("cache_control")
    record(calls)
    [item] = [each for each in misses(api) if each["cause"] == "no_marker"]
    assert "The system prompt changed too." in item["detail"]


def edited(edit, chats, app="bot", seconds_between_chats=60):
    """A sound bot's calls, billed anew after `edit(request, the chat's number, seconds since the start)`."""
    calls = deepcopy(Bot(app, seconds_between_chats=seconds_between_chats).calls(chats))
    server, sessions = cache_bots.Api(), list(dict.fromkeys(call["session_id"] for call in calls))
    for call in calls:
        at, request = datetime.fromisoformat(call["created_at"]), deepcopy(call["request"])
        edit(request, sessions.index(call["session_id"]), (at - START).total_seconds())
        call["request"], call["response"]["model"] = request, request["model"]
        call["response"]["usage"] |= server.usage(request, at)
    return calls


def add_line(request, line):
    request["system"][0]["text"] += f"\n{line}"


def release_after_one_chat(request, chat, seconds):
    add_line(request, "Refunds take 9 days." if chat else "Refunds take 5 days.")


def new_model(request, chat, seconds):
    request["system"].append(text(f"Speak with {'x' * chat}.", {}))
    request["model"] = cache_bots.OTHER_MODEL if seconds > 150 else MODEL


def new_setting(request, chat, seconds):
    request["system"].append(text(f"Speak with {'x' * chat}.", {}))
    request["tool_choice"] = {"type": "none" if seconds > 150 else "auto"}


def languages(request, chat, seconds):
    add_line(request, f"Answer in {['English', 'German', 'French'][chat % 3]}.")


def tenants(request, chat, seconds):
    add_line(request, f"Tenant: {'ABC'[chat % 3]}")
    request["system"].append(text(f"Speak with {'x' * chat}.", {}))


@pytest.mark.parametrize("at_once", [4, 100])
@pytest.mark.parametrize("edit", [release_after_one_chat, new_model, new_setting, languages, tenants])
def test_a_miss_that_no_bot_can_avoid_is_listed_apart(api, edit, at_once):
    calls = edited(edit, CHATS[:6])
    for start in range(0, len(calls), at_once):
        record(calls[start : start + at_once])
        profiling.catch_up(seconds=60)

    assert misses(api) == []
    listed = findings.cache_findings(Selection.all_time(), with_expected=True)
    assert sum(each.calls for each in listed) == CacheMiss.objects.count() > 0


def test_a_line_that_is_added_after_the_first_chat_is_no_customers_name(api):
    record(openings([{}, {"system": [text(f"{PROMPT}\nOffer the sale.")]}]))
    assert misses(api) == []
    assert CacheMiss.objects.get().kind == "first_use"


def test_a_clock_that_several_customers_share_is_still_a_finding(api):
    def clock(request, chat, seconds):
        add_line(request, f"It is 09:0{chat // 2}.")

    record(edited(clock, made_up_chats(6, (1, 1))))
    assert [(item["cause"], item["calls"]) for item in misses(api)] == [("system_changed", 2)]


def test_a_model_that_every_conversation_moves_on_to_is_still_a_finding(api):
    record(Bot("bot", "model changed in mid-chat", seconds_between_chats=1).calls(CHATS[:3]))
    assert [item["cause"] for item in misses(api)] == ["model_changed"]


def window(step):
    def edit(request, chat, seconds):
        cut = max(0, len(request["messages"]) - 13)
        del request["messages"][: cut - cut % (2 * step)]

    return edit


def trimming(step):
    def edit(request, chat, seconds):
        old = max(0, len(request["messages"]) - 7)
        for message in request["messages"][1 : old - old % (2 * step) : 2]:
            message["content"] = "Answered."

    return edit


@pytest.mark.parametrize("turns", [12, 50])
@pytest.mark.parametrize(("cutting", "cure"), [(window, "Cut in steps"), (trimming, "Shorten in steps")])
def test_the_waste_of_cutting_on_every_turn_is_what_cutting_in_steps_saves(api, cutting, cure, turns):
    chats = made_up_chats(1, (turns, turns))
    calls = edited(cutting(1), chats)
    record(calls)

    [item] = misses(api)

    saved = bill(calls) - min(bill(edited(cutting(step), chats)) for step in (6, 12, 50))
    assert item["cure"].startswith(cure)
    assert 0.8 * saved < wasted(item) < 1.05 * saved


def test_the_waste_of_new_text_in_the_prompt_is_what_moving_it_out_of_the_cache_saves(api):
    def inside(request, chat, seconds):
        add_line(request, cache_bots.prose(Random(seconds), 400))

    def after(request, chat, seconds):
        request["messages"][-1]["content"].append(text(cache_bots.prose(Random(seconds), 400), {}))

    calls, cured = (edited(edit, CHATS[:1]) for edit in (inside, after))
    record(calls)
    [item] = misses(api)
    assert wasted(item) == pytest.approx(bill(calls[1:]) - bill(cured[1:]), rel=0.1)


def openings(requests):
    """A conversation of one call for each of these changes to a sound request."""
    calls = Bot("bot", seconds_between_chats=30).calls(made_up_chats(len(requests), (1, 1)))
    server = cache_bots.Api()
    for call, changes in zip(calls, requests, strict=True):
        call["request"] |= changes
        call["response"]["model"] = call["request"]["model"]
        call["response"]["usage"] |= server.usage(call["request"], START)
    return calls


def text(words, marker=MARKER):
    return {"type": "text", "text": words, **marker}


def test_a_new_conversation_is_compared_with_the_latest_on_its_own_model(api):
    models = [MODEL, cache_bots.OTHER_MODEL] * 2
    record(
        openings(
            [{"model": each, "system": [text(f"Help {'x' * n}.\n{PROMPT}")]} for n, each in enumerate(models)]
        )
    )
    assert [(item["cause"], item["calls"]) for item in misses(api)] == [("system_changed", 2)]


def test_a_name_in_a_short_prompt_behind_cached_tools_is_found(api):
    tools = [{**cache_bots.TOOLS[0], "description": PROMPT, **MARKER}]
    record(
        openings(
            [{"tools": tools, "system": [text(f"Help {name}.\n{PROMPT[:3000]}")]} for name in ("Al", "Bo")]
        )
    )
    assert [item["cause"] for item in misses(api)] == ["system_changed"]


@pytest.mark.parametrize(
    ("blocks", "causes"),
    [
        (lambda question: [text(PROMPT), text(question, {})], []),
        (lambda question: [text(f"{PROMPT}\n{question}", {})], ["no_marker"]),
        (lambda question: [text(f"{question}\n{PROMPT}")], ["history_changed"]),
        (lambda question: [text(cache_bots.prose(Random(question), 120))], []),
    ],
    ids=["marked", "unmarked", "behind what varies", "nothing shared"],
)
def test_instructions_in_the_first_message_count_as_a_prompt(api, blocks, causes):
    messages = ([{"role": "user", "content": blocks(question)}] for question in ("Why?", "When?"))
    record(openings([{"system": "Be brief.", "tools": [], "messages": each} for each in messages]))
    found = misses(api)
    assert [item["cause"] for item in found] == causes
    assert all(item["cure"].startswith("Move that text") for item in found)


def test_a_break_is_dated_from_the_release_that_brought_it(api):
    calls = Bot("bot", "time in the prompt", since=10, seconds_between_chats=200).calls(made_up_chats(14))
    record(calls)

    [item] = misses(api)

    began = next(call for call in calls if "Current time" in call["request"]["system"][0]["text"])
    assert abs(
        datetime.fromisoformat(item["first_seen"]) - datetime.fromisoformat(began["created_at"])
    ) < timedelta(seconds=1)


@pytest.mark.parametrize(
    ("fault", "shown"),
    [
        ("time in the prompt", "Line 1 of the system prompt differs. Before: “Current time: 2026-12-01 09:"),
        (
            "request id at the prompt's end",
            "Line 42 of the system prompt differs. Before: “Quote reference R",
        ),
        ("shuffled tools", "These tools swapped places. Before: “"),
        ("tools chosen for each call", "Each call has tools that the other lacks."),
        ("time in a tool", "the text differs. Before: “find_booking: "),
        ("model changed in mid-chat", f"Before: “{MODEL}” After: “{cache_bots.OTHER_MODEL}”"),
        ("tool choice that varies", "The setting tool_choice differs."),
        ("sliding window", "This call left out 2 messages of the one before, from number 1."),
        ("time in the first message", "Message 1 was sent in another form. Before: “[It is now 09:"),
        ("long pauses", " s after the one before it."),
    ],
)
def test_a_finding_gives_its_evidence_and_an_example(api, fault, shown):
    record(Bot("bot", fault).calls(CHATS[:1]))

    [item] = misses(api)

    assert shown in item["detail"]
    assert Exchange.objects.get(pk=item["example"]["exchange_id"]).profile.misses.exists()


def test_the_waste_is_what_the_tokens_cost_less_what_reading_them_would_have(api):
    record(two_calls(gap=400))
    [item] = misses(api)
    assert (item["cause"], item["tokens"], item["wasted_usd"]) == (
        "expired",
        4000,
        "0.0138",
    )  # At $3.75 − $0.30.


def test_a_batch_call_wastes_half_as_much(api):
    calls = two_calls(gap=400)
    calls[1]["response"]["usage"]["service_tier"] = "batch"
    record(calls)
    assert misses(api)[0]["wasted_usd"] == "0.0069"


def test_a_conversation_that_starts_after_the_entry_has_expired_is_a_cold_start(api):
    record(Bot("bot", seconds_between_chats=3000).calls(CHATS[:3]))
    assert CacheMiss.objects.count() == len(misses(api)) == 0


def test_a_prompt_below_the_models_minimum_wastes_nothing(api):
    record(Bot("bot", "no markers", prompt="Be brief.", tools=[]).calls(made_up_chats(3, turns=(2, 3))))
    assert misses(api) == []


def test_the_apis_own_diagnosis_outranks_ours(api):
    reason = {"type": "tools_changed", "cache_missed_input_tokens": 3000}
    changed = {"system": [{"type": "text", "text": f"Hello.\n{PROMPT}", **MARKER}]}
    record(two_calls(request=changed, response={"diagnostics": {"cache_miss_reason": reason}}))

    [item] = misses(api)

    assert (item["cause"], item["tokens"], item["diagnosed_calls"]) == ("tools_changed", 3000, 1)


def test_keys_of_a_schema_in_another_order_count_as_reordered_tools(api):
    tools = [dict(reversed(tool.items())) for tool in cache_bots.TOOLS]
    record(two_calls(request={"tools": tools}))
    [item] = misses(api)
    assert "keys come in another order" in item["detail"]
    assert item["cure"].startswith("Sort the tools")


def test_a_prompt_that_has_no_marker_of_its_own_is_missed_by_each_new_conversation(api):
    calls = [call for n in range(2) for call in two_calls()[:1]]
    for number, call in enumerate(calls):
        call["session_id"], call["created_at"] = f"s{number}", (START + timedelta(minutes=number)).isoformat()
        call["request"] |= {
            "system": PROMPT,
            "messages": [{"role": "user", "content": f"Hi {number}"}],
            **MARKER,
        }
    record(calls)
    [item] = misses(api)
    assert item["detail"].startswith("The system prompt has no cache marker of its own")


def test_a_model_with_no_price_has_misses_and_no_amount(api):
    calls = two_calls(gap=400)
    for call in calls:
        call["request"]["model"] = call["response"]["model"] = "claude-sample-9"
    record(calls)
    [item] = misses(api)
    assert (item["wasted_usd"], item["unpriced_calls"], item["tokens"]) == (None, 1, 4000)


def test_another_providers_call_is_blamed_for_a_changed_prompt_and_never_for_a_marker(api):
    def post(session, second, system, messages):
        request = {"model": "gpt-4o", "messages": [{"role": "system", "content": system}, *messages]}
        usage = {"prompt_tokens": 3000, "completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": 0}}
        choice = {
            "message": {"role": "assistant", "content": "Certainly, that is done."},
            "finish_reason": "stop",
        }
        response = {
            "id": f"{session}{second}",
            "object": "chat.completion",
            "model": "gpt-4o",
            "choices": [choice],
            "usage": usage,
        }
        at = (START + timedelta(seconds=second)).isoformat()
        body = {
            "user_id": "u",
            "session_id": session,
            "app": session,
            "created_at": at,
            "request": request,
            "response": response,
        }
        assert api.post("/calls", body).status_code < 300

    said = [
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "content": "Certainly, that is done."},
        {"role": "user", "content": "More"},
    ]
    for app, prompts in {
        "same": [PROMPT, PROMPT],
        "changed": [f"At 9.\n{PROMPT}", f"At 10.\n{PROMPT}"],
    }.items():
        post(app, 0, prompts[0], said[:1])
        post(app, 30, prompts[1], said)

    assert [(item["app"], item["cause"]) for item in misses(api)] == [("changed", "system_changed")]


def test_usage_without_requests_says_what_cannot_be_known(api):
    record([{**call, "request": None} for call in Bot("bot", "time in the prompt").calls(CHATS[:1])])

    answer = api.get("/cache-misses").json()

    assert (answer["items"], answer["analysed_calls"], answer["calls_without_request"]) == (
        [],
        0,
        len(CHATS[0]) // 2,
    )
    assert "not how much could have been" in answer["notes"][0]


def test_a_tool_that_is_loaded_on_demand_is_no_part_of_the_prefix(api):
    tools = [{"name": "rare", "input_schema": {}, "defer_loading": True}, *cache_bots.TOOLS]
    record(two_calls(gap=400, request={"tools": tools}))
    assert [item["cause"] for item in misses(api)] == ["expired"]


@pytest.mark.parametrize("shown_in", ["usage", "content"])
def test_a_call_in_which_the_server_ran_tools_is_not_compared(api, shown_in):
    calls = two_calls()
    if shown_in == "usage":
        calls[1]["response"]["usage"]["server_tool_use"] = {"web_search_requests": 2}
    else:
        run = {"type": "server_tool_use", "id": "s1", "name": "bash_code_execution", "input": {}}
        calls[1]["response"]["content"].insert(0, run)
    record(calls)
    answer = api.get("/cache-misses").json()
    assert answer["items"] == []
    assert "1 of 2 calls cannot be compared" in answer["notes"][0]


def test_the_list_is_filtered_by_app_and_days_and_is_paged_dearest_first(api):
    record(Bot("dear", "time in the prompt").calls(CHATS[:2]))
    record(Bot("cheap", "long pauses", start=START + timedelta(days=2)).calls(CHATS[:1]))

    def apps(**query):
        return [item["app"] for item in misses(api, **query)]

    assert apps() == ["dear", "cheap"]
    assert apps(app="cheap") == apps(**{"from": "2026-12-02"}) == ["cheap"]
    assert apps(to="2026-12-01") == apps(limit=1) == ["dear"]
    assert apps(cursor=api.get("/cache-misses?limit=1").json()["next"]) == ["cheap"]
    assert api.get("/cache-misses?from=2026-12-02&to=2026-12-01").status_code == 400


@pytest.mark.parametrize("fault", ["time in the prompt", "long pauses", "customer's name at the top"])
def test_the_order_of_arrival_changes_no_finding(api, fault):
    record(Bot("in order", fault).calls(CHATS[:4]))
    late = Bot("shuffled", fault).calls(CHATS[:4])
    Random(1).shuffle(late)
    for start in range(0, len(late), 4):
        record(late[start : start + 4])
        profiling.catch_up(seconds=60)

    one, other = (
        [(each["cause"], each["calls"], each["wasted_usd"]) for each in misses(api, app=app)]
        for app in ("in order", "shuffled")
    )

    assert one == other != []
