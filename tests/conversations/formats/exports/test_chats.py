import copy
import json
import random
from decimal import Decimal

import pytest

from conversations.models import Conversation, Exchange
from costs.models import Charge
from tests.conversations.formats.exports.support import (
    ONE_CALL,
    SONNET,
    fixture,
    load,
    read,
    said,
    spend,
    zipped,
)
from tests.conversations.formats.exports.test_tracers import BLOB, HELICONE, RUN, SPEND_LOG, TRACE
from tests.conversations.transfer.files import jsonl, transcripts

USE = {"type": "tool_use", "id": "t1", "name": "look", "input": {"item": "lamp"}}
RESULT = {"type": "tool_result", "tool_use_id": "t1", "content": "Dimmable."}
CHAT = [("user", "Is it dimmable?"), ("assistant", [USE]), ("user", [RESULT]), ("assistant", "Yes.")]


def claude_message(key, parent, sender, minute, *content):
    at = f"2026-11-03T10:0{minute}:00Z"
    blocks = [{"type": "text", "text": each} if isinstance(each, str) else each for each in content]
    return {"uuid": key, "parent_message_uuid": parent, "sender": sender, "created_at": at, "content": blocks}


def node(parent, role, content, **fields):
    content = {"content_type": "text", "parts": [content]} if isinstance(content, str) else content
    return {"parent": parent, "message": {"id": "1", "author": {"role": role}, "content": content, **fields}}


def row(kind, key, parent, content, **message):
    fields = {"type": kind, "sessionId": "s", "uuid": key, "parentUuid": parent}
    return {**fields, "timestamp": "2026-11-03T10:00:00Z", "message": {"content": content, **message}}


def reply(key, parent, content, call, output=100):
    usage = {"input_tokens": 1000, "output_tokens": output}
    return row("assistant", key, parent, content, id=f"msg_0000000{call}", model=SONNET, usage=usage)


CLAUDE_AI = {
    "uuid": "c0d8d462-97c2-492c-9dc4-1a51031618bf",
    "name": "Lamp",
    "account": {"uuid": "u"},
    "chat_messages": [
        claude_message("a", "00000000-0000-4000-8000-000000000000", "human", 0, "Is it dimmable?"),
        claude_message("b", "a", "assistant", 1, "No."),
        claude_message(
            "c",
            "a",
            "assistant",
            2,
            USE,
            {**RESULT, "content": [{"type": "text", "text": "Dimmable."}]},
            "Yes.",
        ),
    ],
}
CHATGPT = {
    "id": "chat-1",
    "title": "Lamp",
    "create_time": 1793700000.5,
    "current_node": "kept",
    "mapping": {
        "root": {"parent": None, "message": None},
        "hidden": node("root", "system", ""),
        "asked": node("hidden", "user", "Is it dimmable?"),
        "kept": node("asked", "assistant", "Yes.", create_time=1793700001),
        "newer": node("asked", "assistant", "No.", create_time=1793700002),
    },
}
LIBRECHAT_REPLY = {
    "messageId": "c",
    "parentMessageId": "a",
    "isCreatedByUser": False,
    "text": "",
    "content": [
        {
            "type": "tool_call",
            "tool_call": {"id": "t1", "name": "look", "args": '{"item": "lamp"}', "output": "Dimmable."},
        },
        {"type": "text", "text": "Yes."},
    ],
}
LIBRECHAT_ASKED = {
    "messageId": "a",
    "parentMessageId": "0",
    "isCreatedByUser": True,
    "text": "Is it dimmable?",
}
LIBRECHAT_DROPPED = {**LIBRECHAT_REPLY, "messageId": "b", "content": None, "text": "No."}
UI_MESSAGES = [
    {"id": "a", "role": "user", "parts": [{"type": "text", "text": "Is it dimmable?"}]},
    {
        "id": "b",
        "role": "assistant",
        "parts": [
            {"type": "step-start"},
            {"type": "tool-look", "toolCallId": "t1", "state": "output-available"}
            | {"input": {"item": "lamp"}, "output": "Dimmable."},
            {"type": "step-start"},
            {"type": "text", "text": "Yes.", "state": "done"},
        ],
    },
]
SHAREGPT = {
    "conversations": [
        {"from": "human", "value": "Is it dimmable?"},
        {"from": "function_call", "value": '{"name": "look", "arguments": {"item": "lamp"}}'},
        {"from": "observation", "value": "Dimmable."},
        {"from": "gpt", "value": "Yes."},
    ],
    "id": "chat-1",
}
EXPORTS = {
    "claude.ai": [CLAUDE_AI],
    "librechat": {"conversationId": "c", "messages": [LIBRECHAT_ASKED, LIBRECHAT_DROPPED, LIBRECHAT_REPLY]},
    "librechat tree": {
        "messagesTree": [{**LIBRECHAT_ASKED, "children": [LIBRECHAT_DROPPED, LIBRECHAT_REPLY]}]
    },
    "vercel": UI_MESSAGES,
    "vercel chat": {"id": "c", "messages": UI_MESSAGES},
    "sharegpt": SHAREGPT,
}


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("name", EXPORTS)
def test_a_chat_with_a_tool_reads_the_same_from_each_application(name, indent):
    [record], problems, _ = read(json.dumps(EXPORTS[name], indent=indent))

    assert json.dumps(said(record)).replace("call_1_0", "t1") == json.dumps(CHAT)
    assert not problems


def test_chatgpts_current_branch_is_followed_though_another_is_newer():
    [record], _, warnings = read([CHATGPT])

    assert said(record) == [("user", "Is it dimmable?"), ("assistant", "Yes.")]
    assert "off the branch" in warnings[0]


def test_messages_whose_links_lead_nowhere_are_all_kept():
    messages = [{**each, "parent_message_uuid": "lost"} for each in CLAUDE_AI["chat_messages"][:2]]

    [record], _, _ = read([{**CLAUDE_AI, "chat_messages": messages}])

    assert said(record) == [("user", "Is it dimmable?"), ("assistant", "No.")]


def test_a_reply_beside_the_messages_of_an_unknown_log_is_reported():
    assert read({"messages": [], "completion": "Yes."}).warnings == [
        "A conversation's `completion` is not read."
    ]


def test_what_chatgpts_export_holds_besides_text_is_kept_or_marked():
    image = {"content_type": "multimodal_text", "parts": [{"asset_pointer": "file-1"}, "This?"]}
    nodes = {
        "a": node(None, "user", image),
        "b": node("a", "assistant", {"content_type": "code", "text": "1+1"}, recipient="python"),
        "c": node("b", "tool", {"content_type": "execution_output", "text": "2"}),
        "d": node("c", "assistant", {"content_type": "hologram"}),
    }

    [record], _, warnings = read([{"mapping": nodes, "current_node": "d"}])

    asked, [use], [result], last = (content for _, content in said(record))
    assert [block["text"] for block in asked] == ["[Attachment: file-1]", "This?"]
    assert (use["name"], result["tool_use_id"], result["content"]) == ("python", use["id"], "2")
    assert (last, len(warnings)) == ("[Not imported: hologram]", 2)


@pytest.mark.django_db
@pytest.mark.parametrize(
    "members",
    [
        {"conversations.json": [CLAUDE_AI], "users.json": [{"uuid": "u"}], "projects.json": [{"docs": [1]}]},
        {"conversations-000.json": [CHATGPT], "user.json": {"id": "u"}, "chat.html": "<p>", "a.csv": "x,y"},
    ],
    ids=["claude.ai", "chatgpt"],
)
def test_an_export_imports_zipped_as_it_comes(members):
    for _ in range(2):
        assert "hold no conversations" in load(zipped(members))

    chat = Conversation.objects.get()
    assert (chat.user_id, chat.title, chat.created_at.date().isoformat()) == ("u", "Lamp", "2026-11-03")
    assert chat.messages.current().last().body == "Yes."


@pytest.mark.django_db
def test_a_claude_ai_export_with_only_text_is_read():
    messages = [{"sender": "human", "text": "Is it dimmable?"}, {"sender": "assistant", "text": "Yes."}]

    load([{"uuid": "c", "name": "Lamp", "chat_messages": messages}], user="u")

    assert transcripts() == {"c": ["Is it dimmable?", "Yes."]}


@pytest.mark.django_db
@pytest.mark.parametrize("name", ["langchain-dumpd.json", "langchain-to-dict.json"])
@pytest.mark.parametrize(
    "layout",
    [bytes, lambda data: data.replace(b"[", b"[\n") + b"\n", lambda data: b'{"messages": %b}' % data],
)
def test_messages_that_langchain_wrote_are_read_with_their_costs(name, layout):
    assert load(layout(fixture(name)), user="u") == ""

    [[asked, [_, use], [result], answer]] = transcripts().values()
    assert (asked, result["tool_use_id"], answer) == ("Where is order 48213?", use["id"], "It has shipped.")
    assert spend() == (2, 2 * ONE_CALL)


@pytest.mark.django_db
def test_a_log_that_claude_code_wrote_costs_what_it_says_and_keeps_its_sub_agent_aside():
    main = fixture("claude-code.jsonl")
    logs = zipped({"s/subagents/a.jsonl": fixture("claude-code-subagent.jsonl"), "s.jsonl": main})

    for _ in range(2):
        load(logs, user="u")

    assert spend() == (4, Decimal(str(json.loads(main.splitlines()[-1])["totalCostUSD"])))
    [[asked, uses, results, _]] = transcripts().values()
    assert (asked, len(uses), len(results)) == ("Is the lamp dimmable?", 3, 2)
    assert sorted(Charge.objects.values_list("agent", flat=True)) == 2 * ["general-purpose"] + 2 * ["main"]
    assert (Exchange.objects.count(), Conversation.objects.get().cost_nanos) == (2, 12_600_000)


@pytest.mark.django_db
def test_a_reply_on_several_rows_is_charged_by_its_last_usage():
    rows = [row("user", "a", None, "Check."), reply("b", "a", [USE], 1, 5), row("user", "c", "b", [RESULT])]

    load(jsonl(*rows, reply("d", "c", [{**USE, "id": "t2"}], 1, 90)), user="u")

    assert spend() == (1, Decimal("0.00435"))


@pytest.mark.django_db
def test_messages_that_share_a_charge_key_are_charged_by_the_fullest_usage():
    messages = [
        {"role": "assistant", "content": [{**USE, "id": f"t{output}"}], "charge_key": "msg-fa6c09"}
        | {"usage": {"input_tokens": 1000, "output_tokens": output}}
        for output in (5, 90)
    ]

    load(
        {"model": SONNET, "session_id": "s", "messages": [{"role": "user", "content": "Check."}, *messages]},
        user="u",
    )

    assert spend() == (1, Decimal("0.00435"))


@pytest.mark.django_db
def test_a_rewound_turn_leaves_the_transcript_and_keeps_its_charge():
    rows = [row("user", "a", None, "Hi"), reply("b", "a", "Hello.", 1)]
    rows += [row("user", "c", "b", "Red?"), reply("d", "c", "No.", 2)]
    rows += [row("user", "e", "b", "Green?"), reply("f", "e", "Yes.", 3)]

    assert "rewound" in load(jsonl(*rows), user="u")

    assert transcripts() == {"s": ["Hi", "Hello.", "Green?", "Yes."]}
    assert spend() == (3, 3 * Decimal("0.0045"))


@pytest.mark.django_db
@pytest.mark.parametrize(
    "record",
    [
        {"user_id": "u", "utterance": "Is it dimmable?"},
        {"user_id": "u", "chat": {"history": [1]}},
        {"user_id": "u", "messages": [], "turns": [{"text": "Hi"}]},
        {"messages": [{"speaker": "me", "words": "Hi"}]},
        {"chat_messages": [{"sender": "human", "body": "Hi"}]},
        {"mapping": {"a": {"weight": 1}}},
        {"temperature": 21},
        {"messages": [{"role": "user", "parts": [{"type": "hologram"}]}]},
        {"id": "r", "run_type": "Total"},
    ],
)
def test_a_record_from_which_nothing_was_understood_is_refused(record):
    load([record], user="u", refused=1)

    assert not Conversation.objects.exists()


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def test_a_field_of_any_wrong_type_costs_at_most_its_own_record():
    samples = [*EXPORTS.values(), CHATGPT, BLOB, HELICONE, RUN, SPEND_LOG, TRACE, reply("b", "a", [USE], 1)]
    choose = random.Random(1).choice
    for _ in range(300):
        broken = copy.deepcopy(choose(samples))
        holder, key = choose(list(places(broken)))
        holder[key] = choose([None, 7, -1e300, "x", "", [], [[]], {}, {"a": []}, True])

        records, _, _ = read(jsonl(broken, {"user_id": "good", "messages": []}))

        assert {"user_id": "good", "messages": []} in records


def test_the_part_that_opens_each_step_in_vercels_version_7_is_not_content():
    opening = {"type": "custom", "kind": "anthropic.message_start", "providerMetadata": {"anthropic": {}}}
    parts = [{"type": "step-start"}, opening, {"type": "text", "text": "Hello.", "state": "done"}]
    got = read({"messages": [{"id": "a", "role": "assistant", "parts": parts}]})
    assert (said(got.records[0]), got.warnings) == ([("assistant", "Hello.")], [])


@pytest.mark.parametrize(
    "place", [{"config": {"configurable": {"thread_id": "t1"}}}, {"checkpoint": {"thread_id": "t1"}}]
)
def test_a_langgraph_state_names_its_thread(place):
    state = {"values": {"messages": [{"type": "human", "content": "Hello"}]}, **place}
    assert read(state).records[0]["session_id"] == "t1"


def test_librechats_messages_with_no_time_yet_are_on_the_kept_branch():
    first = {"messageId": "a", "isCreatedByUser": True, "text": "Hi", "createdAt": "2026-11-03T10:00:00Z"}
    later = [
        {"messageId": key, "parentMessageId": "a", "isCreatedByUser": False, "text": key}
        for key in ("Dropped", "Kept")
    ]

    [found] = read({"messagesTree": [first | {"children": later}]}).records

    assert said(found) == [("user", "Hi"), ("assistant", "Kept")]


def test_messages_with_no_links_that_open_with_a_late_reply_are_ordered_by_time():
    messages = [
        claude_message("b", None, "assistant", 1, "Yes."),
        claude_message("a", None, "human", 0, "On?"),
    ]

    [found] = read([{"chat_messages": messages}]).records

    assert said(found) == [("user", "On?"), ("assistant", "Yes.")]


@pytest.mark.parametrize(("chosen", "model"), [("gpt-5", "gpt-5"), ("auto", None)])
def test_chatgpts_thoughts_keep_their_summaries_and_the_chat_its_chosen_model(chosen, model):
    thoughts = [{"summary": "Plan", "content": "Look."}, {"summary": "Done", "content": ""}, {"content": ""}]
    mapping = {"a": node(None, "assistant", {"content_type": "thoughts", "thoughts": thoughts})}

    [found] = read([{"mapping": mapping, "current_node": "a", "default_model_slug": chosen}]).records

    assert [block["thinking"] for block in found["messages"][0]["content"]] == ["Plan\n\nLook.", "Done"]
    assert found["model"] == model


def test_sharegpts_calls_in_a_row_are_answered_in_their_order():
    call = ("function_call", json.dumps({"name": "look", "arguments": {}}))
    turns = [("human", "Both?"), call, call, ("observation", "One"), ("observation", "Two")]

    [found] = read([{"conversations": [{"from": who, "value": text} for who, text in turns]}]).records

    one, two, *results = (content[0] for _, content in said(found)[1:])
    assert [(each["tool_use_id"], each["content"]) for each in results] == [
        (one["id"], "One"),
        (two["id"], "Two"),
    ]


def test_sharegpts_tools_that_cannot_be_read_are_reported():
    result = read([{"conversations": [{"from": "human", "value": "Hi"}], "tools": '[{"name": "lo'}])

    assert result.records[0]["tools"] == []
    assert result.warnings == ["Definitions of tools that are not valid JSON were left out."]
