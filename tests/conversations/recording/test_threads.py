"""Side calls and sub-agents are charged to the conversation, and stay out of its transcript."""

import json
from pathlib import Path

import pytest

from conversations.context import text_of
from conversations.models import Agent, Conversation, Exchange, Message
from conversations.recording import loading, refiling, writer
from costs.models import Charge
from tests.conversations.recording.bots import Chat, call, calls_of, numbered, talk
from tests.support.agents import FEATURES, MAIN_MODEL, Bot, traffic
from tests.support.claude import message

CASES = Path(__file__).parents[2] / "cases"
PROMPT = "You help the customers of a sample shop with their orders and returns."
USE = [{"type": "tool_use", "id": "t", "name": "find", "input": {"order": 70311}}]
RESULT = [{"type": "tool_result", "tool_use_id": "t", "content": "Shipped."}]
SAID = [
    *("My order number is 70311. Where is it?", USE, RESULT, "It has shipped, and arrives on Friday."),
    *("Can I change the address?", "Yes, until the courier has it."),
    *("Then send it to the office.", "Done. It will go to your office."),
]


def case(name):
    return json.loads(next(CASES.glob(f"{name}-*.json")).read_text())


def sent_by(features, style=0, said=SAID, **labels):
    labels = {"user_id": "u", "session_id": "s", "app": "shop", **labels}
    return traffic(Bot(frozenset(features), style), PROMPT, talk(*said), **labels)


def texts(said):
    return [text_of(each) if isinstance(each, list) else each for each in said]


def agents(chat):
    return [each["agent"] for each in chat.exchanges]


@pytest.mark.parametrize("order", [1, -1], ids=["main first", "title first"])
def test_a_title_call_gives_the_context_neither_its_model_nor_its_prompt(api, order):
    chat = Chat(api, *case("01")[::order])
    request = api.post(f"/conversations/{chat.id}/context", {"message": "When?"}).json()["request"]

    assert chat.said == ["Where is order 70311?", "On its way."]
    assert (request["model"], text_of(request["system"])) == ("claude-sonnet-4-6", "Shop helper.")
    assert Conversation.objects.get().title == "Where is order 70311?"
    assert sorted(Charge.objects.values_list("agent", flat=True)) == ["main", "title"]
    assert api.get("/conversations", {"q": "Order status"}).json()["items"] == []


def test_a_sub_agent_that_asks_for_an_order_number_has_not_forgotten_it(api):
    chat = Chat(api, *case("02"))

    assert [(each["dropped"], each["forgot"]) for each in chat.exchanges] == [([], None)] * 3
    assert [name == "main" for name in agents(chat)] == [True, False, True]
    assert (len(chat.said), Conversation.objects.get().forgot) == (4, False)


@pytest.mark.parametrize(("style", "order"), [(0, 1), (1, 1), (2, -1), (3, 1)])
def test_a_bot_with_every_kind_of_side_call_has_the_customers_transcript(api, style, order):
    sent = sent_by(FEATURES, style)
    chat = Chat(api, *sent.calls[::order])
    conversation = Conversation.objects.get()

    assert texts(chat.said) == texts(SAID)
    assert (conversation.model, conversation.system_prompt) == (MAIN_MODEL, sent.system)
    assert (conversation.message_count, Message.objects.count()) == (len(SAID), len(SAID))
    assert conversation.token_count == sum(Message.objects.values_list("tokens", flat=True))
    assert not any(chat.dropped)
    assert conversation.cost_nanos == sum(Charge.objects.values_list("cost_nanos", flat=True))
    stored = Exchange.objects.order_by("created_at")
    assert [each.is_main for each in stored] == [name == "main" for name in sent.agents]
    assert [each.charge.agent for each in stored] == [each.agent_name for each in stored]
    assert [each.request() for each in stored] == [each["request"] for each in sent.calls]


def test_labels_name_the_agents_in_exchanges_and_in_spend(api):
    sent = sent_by(["guardrail", "title"])
    chat = Chat(api, *sent.labelled())
    groups = api.get("/spend", {"group_by": "agent"}).json()["groups"]

    assert sorted(agents(chat)) == sorted(sent.agents)
    assert {each["key"]: each["calls"] for each in groups} == {"main": 4, "guardrail": 3, "title": 1}


def test_a_label_outranks_the_evidence(api):
    first, second = calls_of(numbered(2))
    chat = Chat(api, first | {"agent": "rehearsal"}, second | {"agent": "rehearsal"})

    assert (chat.said, agents(chat)) == ([], ["rehearsal", "rehearsal"])


def test_a_wrong_first_guess_is_revised_and_the_messages_that_stay_keep_their_ids(api):
    question = "Can I return the lamp that I bought?"
    checking = call(
        [question], "The message is in order, and may be answered as usual.", system="Prüfe.", minute=0
    )
    first, second = calls_of([question, "Yes, you can.", "How?", "By post."])
    chat = Chat(api, checking, first)
    assert chat.said[1] != "Yes, you can."
    Message.objects.get(position=0, superseded=False).set_pinned(True)

    chat.send(second)

    assert chat.said == [question, "Yes, you can.", "How?", "By post."]
    assert [each.pinned for each in Message.objects.order_by("position")] == [True, False, False, False]
    assert chat.request(0) == checking["request"]
    assert api.get("/conversations", {"q": "as usual"}).json()["items"] == []
    assert Conversation.objects.get().system_prompt == "Be brief."


def test_what_one_session_shows_about_an_agent_holds_for_the_next(api):
    def opening(session_id):
        checking = call(["Hi"], "The message is in order, and may be answered.", system="Prüfe.", minute=0)
        return [
            each | {"session_id": session_id}
            for each in [checking, *calls_of(["Hi", "Hello.", "Bye", "Bye."])]
        ]

    Chat(api, *opening("a"))
    chat = Chat(api, opening("b")[0])
    assert chat.said == []

    chat.send(opening("b")[1])
    assert chat.said == ["Hi", "Hello."]


def test_an_operators_mark_files_an_agents_calls_again_and_can_be_taken_back(api):
    chat = Chat(api, *case("01"))

    def mark(**roles):
        for task, role in roles.items():
            Agent.objects.filter(task=task.strip("_")).update(role=role)
        with writer.locked_conversation(chat.id) as conversation:
            refiling.refile(conversation)

    mark(title="main", _="side")
    assert (chat.said[1], Conversation.objects.get().model) == ("Order status", "claude-haiku-4-5")
    mark(title="", _="")
    assert (chat.said[1], Conversation.objects.get().system_prompt) == ("On its way.", "Shop helper.")


def test_a_side_call_leaves_an_imported_transcript_alone(api):
    api.post("/conversations", {"user_id": "u", "session_id": "s", "messages": talk(*numbered(2))})

    assert Chat(api, case("01")[1] | {"user_id": "u"}).said == numbered(2)


def test_few_shot_examples_do_not_make_a_guardrail_a_thread(api):
    said = numbered(3)
    examples = ["Hello there", "no", "You fool", "yes"]
    checks = [call([*examples, said[at]], "no", system="Missbrauch?", minute=at + 0.5) for at in (0, 2, 4)]

    assert (
        Chat(api, *(each for pair in zip(checks, calls_of(said), strict=True) for each in pair)).said == said
    )


def test_a_sub_agent_that_is_nudged_in_its_own_thread_is_still_a_side_one(api):
    notes = ["Find order 70311.", "I need to look at the depot's records first.", "Go on."]
    first, second = calls_of(SAID[:4])
    loop = [call(notes[:1], notes[1], minute=1.2), call(notes, "It left the depot on Monday.", minute=1.4)]
    loop = [each | {"request": each["request"] | {"system": "Back office."}} for each in loop]

    assert texts(Chat(api, first, *loop, second).said) == texts(SAID[:4])


def test_a_long_tool_loop_does_not_hide_the_main_thread(api, monkeypatch):
    monkeypatch.setattr(loading, "MOST_CALLS", 4)
    monkeypatch.setattr(loading, "REVISABLE_CALLS", 2)
    first, second = calls_of(SAID[:4])
    loop = [
        call([f"Step {n}"], f"Step {n} went well.", system="Back office.", minute=1 + n / 10)
        for n in range(1, 8)
    ]

    assert texts(Chat(api, first, *loop, second).said) == texts(SAID[:4])


def test_a_prompt_with_the_time_and_the_customers_name_is_one_agent(api):
    for at, name in enumerate(["Sample One", "Another Sample Person", "S."]):
        system = (
            f"Now: {at + 9}:00 on Monday\nYou work for a sample shop. You are talking to {name}. {PROMPT}"
        )
        Chat(api, call(["Hi"], "Hello.", system=system, session_id=name))

    assert Agent.objects.count() == 1


@pytest.mark.parametrize("labelled", [True, False])
def test_with_no_session_id_side_calls_that_carry_the_history_join_its_chat(api, labelled):
    sent = sent_by(["suggestions", "guardrail"] if labelled else ["suggestions"], 1, session_id=None)
    chat = Chat(api, *(sent.labelled() if labelled else sent.calls))

    assert (texts(chat.said), Conversation.objects.count()) == (texts(SAID), 1)


def test_an_embeddings_call_is_a_side_call_of_its_session(api):
    usage = {"prompt_tokens": 8, "total_tokens": 8}
    response = {"object": "list", "model": "text-embedding-3-small", "usage": usage, "data": []}
    embedding = {"user_id": "u", "session_id": "s", "key": "e", "response": response}
    chat = Chat(
        api, embedding | {"request": {"model": response["model"], "input": "Hi"}}, call(["Hi"], "Hello.")
    )

    assert (chat.said, agents(chat)) == (["Hi", "Hello."], ["embeddings", "main"])
    assert not Charge.objects.filter(is_partial=True).exists()


@pytest.mark.parametrize("session_id", ["s", None])
def test_a_history_that_the_server_holds_is_not_a_cut(api, session_id):
    def following(earlier, question, reply):
        sent = call([question], reply, session_id=session_id)
        sent["request"]["thread"] = {"type": "continue", "previous_message_id": earlier["response"]["id"]}
        return sent

    first = call(["My order number is 48213."], "Thank you.", session_id=session_id)
    second = following(first, "Cancel it.", "Could you tell me your order number?")
    chat = Chat(api, first, second)
    assert [(each["dropped"], each["forgot"]) for each in chat.exchanges] == [([], None)] * 2
    assert chat.exchanges[1]["details"] == {"server_history": True}

    chat.send(following(first, "Keep it.", "I will."))
    assert chat.said == ["My order number is 48213.", "Thank you.", "Keep it.", "I will."]


def test_a_side_call_that_overflows_does_not_flag_the_conversation(api):
    full = message("no", stop_reason="model_context_window_exceeded")
    Chat(api, call(["Hi"], "Hello."), call(["Hi"], "", response=full, agent="guardrail"))

    assert not Conversation.objects.get().near_window


def test_a_sub_agent_that_cuts_its_history_has_dropped_messages_of_its_own_thread(api):
    loop = calls_of([f"{text} of the depot's records" for text in numbered(4)], window=2, agent="depot")
    chat = Chat(api, call(["Hi"], "Hello.", minute=0), *loop)

    assert chat.dropped == [[], [], [], [0, 1], [0, 1, 2, 3]]


@pytest.mark.parametrize(
    "question",
    [
        "Please give me a follow up call tomorrow.",
        "Summarize this conversation for me.",
        "Agent: free\nCustomer: so?",
    ],
)
def test_a_customers_last_question_is_not_taken_for_a_side_task(api, question):
    said = [*SAID, question, "Of course, I will see to that right away."]

    assert texts(Chat(api, *calls_of(said)).said) == texts(said)


def test_a_question_that_is_asked_again_after_a_regenerated_reply_is_no_instruction(api):
    again = [*SAID[:5], "Yes, for one more hour.", SAID[6], "It is on its way to the office."]
    chat = Chat(
        api, *calls_of(SAID), call(again[:5], again[5], minute=9), call(again[:7], again[7], minute=10)
    )

    assert texts(chat.said) == texts(again)


@pytest.mark.parametrize(
    ("system", "instruction"),
    [("You write notes for the CRM.", "Write the note."), ("Be brief.", "Summarize this conversation.")],
)
def test_a_closing_summary_is_no_hand_over(api, system, instruction):
    note = call(
        [*SAID, instruction], "The customer asked about an order. It has shipped.", system=system, minute=9
    )

    assert texts(Chat(api, *calls_of(SAID), note).said) == texts(SAID)


def test_an_unlabelled_call_does_not_take_over_from_a_thread_that_is_labelled_main(api):
    check = call([*SAID, "Was that right?"], "Yes, it was right.", system="You review answers.", minute=9)

    assert texts(Chat(api, *calls_of(SAID, agent="main"), check).said) == texts(SAID)


def test_a_new_agent_on_a_smaller_model_takes_over_only_once_the_chat_goes_on_from_it(api):
    def other(said, minute):
        made = call(said[:-1], said[-1], system="You look at support chats.", minute=minute)
        return made | {"request": made["request"] | {"model": "claude-haiku-4-5"}}

    said = [*SAID, "Rate the last answer.", "It was helpful, if a little long.", "Why?", "It repeats itself."]
    chat = Chat(api, *calls_of(SAID), other(said[:-2], 9))
    assert texts(chat.said) == texts(SAID)

    chat.send(other(said, 10))
    assert texts(chat.said) == texts(said)


def test_a_closing_call_that_has_none_of_the_bots_tools_is_no_hand_over(api):
    tools = [{"name": "find", "input_schema": {"type": "object"}}]
    main = [each | {"request": each["request"] | {"tools": tools}} for each in calls_of(SAID)]
    review = call([*SAID, "Dein Urteil?"], "Der Agent war höflich.", system="Du prüfst Chats.", minute=9)

    assert texts(Chat(api, *main, review).said) == texts(SAID)


def test_a_title_that_is_asked_for_under_the_main_prompt_is_no_turn(api):
    title = call([*SAID, "Generate a short title summarizing our conversation."], "Late order", minute=9)

    assert texts(Chat(api, *calls_of(SAID), title).said) == texts(SAID)


def test_a_critic_that_is_questioned_after_each_reply_is_a_side_agent_in_later_chats_too(api):
    def criticised(said, session_id):
        for at in range(1, len(said), 2):
            review = [f"Draft: {said[at]}", f"Draft {at} is fine, but check the fee.", "Sure?", "Yes, it is."]
            yield call(said[:at], said[at], session_id=session_id)
            for step in (1, 3):
                yield call(review[:step], review[step], system="You are a critic.", session_id=session_id)

    said = [SAID[0], *SAID[3:]]

    assert Chat(api, *criticised(said, "a")).said == said
    assert Chat(api, *criticised(said[:2], "b")).said == said[:2]


@pytest.mark.parametrize(
    "wrapped",
    [
        '{"reasoning": "The rules of the shop allow this, so I can say that they do.", "answer": "%s"}',
        "<thinking>The rules allow it.</thinking>\n<answer>%s</answer>",
    ],
    ids=["JSON", "tags"],
)
def test_a_reply_that_comes_back_unwrapped_shows_that_the_chat_went_on(api, wrapped):
    said, calls = [SAID[0], *SAID[3:]], []
    for at in (1, 3, 5):
        remark = f"Message {at} is in order. " * 9
        calls += [call(said[:at], remark, system="Prüfe."), call(said[:at], wrapped % said[at])]
    chat = Chat(api, *calls)

    assert [name == "main" for name in agents(chat)] == [False, True] * 3
    assert (len(chat.said), any(chat.dropped)) == (len(said), False)


@pytest.mark.parametrize("template", ["Rule 7.\n\n%s\n\nUse the rule.", "Rule 7. <query>%s</query> Use it."])
def test_a_question_that_was_first_sent_inside_a_template_is_not_dropped(api, template):
    said = numbered(3)
    chat = Chat(api, *(call([*said[:at], template % said[at]], said[at + 1]) for at in (0, 2, 4)))

    assert (len(chat.said), chat.dropped) == (len(said), [[], [], []])
