"""The policy mode, in the test's own process: each call is built, answered and recorded in turn."""

import asyncio
import json
import threading
from types import SimpleNamespace

import pytest

from conversations.context import text_of
from conversations.context.betas import THINKING_BINDING, with_betas
from conversations.formats.records import CallIn, GatewayNote
from conversations.models import Conversation, Policy, Rollout
from conversations.models.rollout import Outcome
from conversations.recording.calls import record_calls
from ctxadmin.gateway import mending, modes
from ctxadmin.gateway.calls import Call, encode
from ctxadmin.gateway.keys import Key
from ctxadmin.gateway.labels import Labels
from ctxadmin.gateway.routes import Route
from tests.support.chats import order_talk, saved_chat
from tests.support.claude import message
from tests.support.validity import faults

pytestmark = pytest.mark.django_db

PROMPT = "You answer the customers of a shop that sells lamps."
TOOLS = [{"name": "find", "description": "Finds an order.", "input_schema": {"type": "object"}}]


class Bot:
    """It keeps its own history, and sends the last `window` messages of it."""

    def __init__(self, window=5, lead=(), policy=None, session="s", **head):
        self.window, self.lead, self.session, self.history = window, list(lead), session, []
        self.head = {"model": "claude-sonnet-4-6", "max_tokens": 16_000, "system": PROMPT, **head}
        self.policy = Policy.objects.create(name=session, **policy).pk if policy else None

    def say(self, content, reply="Very well, that is noted."):
        self.history.append({"role": "user", "content": content})
        sent = self.call(self.head | {"messages": self.lead + self.history[-self.window :]}, reply)
        self.history.append({"role": "assistant", "content": reply})
        return sent

    def talk(self, said):
        return [self.say(question, answer) for question, answer in zip(said[::2], said[1::2], strict=True)]

    def call(self, request, reply, agent="", app="shop", error=None):
        labels = Labels("u", self.session, app, agent)
        is_prefilled = request["messages"][-1]["role"] == "assistant"
        try:
            mended = mending.mend(
                Call(Route.MESSAGE, Key(1, app), labels, {}, encode(request), request), self.policy
            )
        except mending.NotMended as reason:
            self.outcome, self.betas, sent = reason.outcome, [], None
        else:
            self.outcome, self.betas, sent = Outcome.BUILT, mended.betas, mended.request
            assert faults(with_betas(sent, self.betas)) == (
                ["it ends with the assistant"] if is_prefilled else []
            )
        content = {"content": reply} if isinstance(reply, list) else {"text": reply}
        call = {
            **{name: getattr(labels, name) for name in ("user_id", "session_id", "app", "agent")},
            "request": request,
            "response": None if error else message(model=request["model"], **content),
            "error": error,
            "gateway": GatewayNote(outcome=self.outcome, sent=sent, follows_policy=True, policy=self.policy),
        }
        record_calls([CallIn.model_validate(call)])
        return sent or request

    @property
    def conversation(self):
        return Conversation.objects.get(session_id=self.session)

    @property
    def transcript(self):
        return list(self.conversation.messages.current().values_list("content", flat=True))


def texts(request):
    return [text_of(each["content"]) for each in request["messages"]]


def thinking(signature):
    return {"type": "thinking", "thinking": "Let me look.", "signature": signature}


def tool_call(number):
    return {"type": "tool_use", "id": f"toolu_{number}", "name": "find", "input": {"n": number}}


def tool_result(number, content="Found."):
    return [{"type": "tool_result", "tool_use_id": f"toolu_{number}", "content": content}]


@pytest.mark.parametrize(
    "policy",
    [
        None,
        {"strategy": "hybrid", "token_budget": 400},
        {"strategy": "hybrid", "token_budget": 400, "placement": "messages", "cache": False},
        {"strategy": "recall", "token_budget": 500},
    ],
)
def test_a_bot_that_sends_five_messages_gets_the_order_number_back(policy):
    said = [*order_talk(20), "Please cancel my order.", "Could you please tell me your order number?"]
    bot = Bot(policy=policy)
    sent = bot.talk(said)

    assert "48213" in json.dumps(sent[-1])
    assert bot.transcript == said
    assert [call.request() for call in bot.conversation.exchanges.in_order()] == sent
    assert (bot.conversation.forgot, bot.conversation.system_prompt) == (False, PROMPT)


def test_a_policy_that_loses_the_fact_raises_the_flag_though_the_bot_sent_it():
    bot = Bot(window=100, policy={"strategy": "last_turns", "max_turns": 2})
    sent = bot.talk(
        [*order_talk(8), "Please cancel my order.", "Could you please tell me your order number?"]
    )
    assert len(sent[-1]["messages"]) == 3
    assert bot.conversation.forgot


def test_a_bot_that_sends_no_history_gets_it_all():
    said = order_talk(5)
    assert texts(Bot(window=1).talk(said)[-1]) == said[:-1]


def test_a_first_call_with_a_long_history_is_cut_and_its_history_kept_whole():
    said, bot = order_talk(30), Bot(window=100, policy={"strategy": "hybrid", "token_budget": 400})
    bot.history = [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(said)]
    sent = bot.say("And now?", "Nothing more.")
    assert len(sent["messages"]) < 20
    assert "48213" in json.dumps(sent["system"])
    assert bot.transcript == [*said, "And now?", "Nothing more."]


def test_a_posted_conversation_goes_on_through_the_gateway():
    said, bot = order_talk(10), Bot()
    saved_chat(*said, session_id="s")
    bot.history = [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(said)]
    assert texts(bot.say("And now?")) == [*said, "And now?"]


@pytest.mark.parametrize(("policy", "turns"), [({"strategy": "summary", "token_budget": 500}, 20), (None, 4)])
def test_an_operators_summary_is_in_the_very_next_call(api, policy, turns):
    bot = Bot(policy=policy)
    bot.talk(order_talk(turns))
    api.post(f"/conversations/{bot.conversation.pk}/summaries", {"summary": "The customer is called Wren."})
    assert "The customer is called Wren." in json.dumps(bot.say("Who am I?"))


def test_the_conversations_own_policy_outranks_the_apps():
    bot = Bot(policy={"strategy": "full"})
    bot.talk(order_talk(4))
    Conversation.objects.update(policy=Policy.objects.create(name="Own", strategy="last_turns", max_turns=1))
    assert texts(bot.say("Well?")) == ["Well?"]


def test_a_call_that_is_tried_again_edited_or_regenerated_repeats_nothing():
    said, bot = order_talk(5), Bot()
    bot.talk(said)

    def ask(question, reply, **options):
        messages = [*bot.history[-4:], {"role": "user", "content": question}]
        return texts(bot.call(bot.head | {"messages": messages}, reply, **options))

    assert ask("Is it blue?", "", error="Overloaded") == [*said, "Is it blue?"]
    assert ask("Is it blue?", "Yes, it is blue.") == [*said, "Is it blue?"]
    assert ask("Is it blue?", "Blue indeed.") == [*said, "Is it blue?"]
    assert ask("Is it green?", "No, not green.") == [*said, "Is it green?"]
    assert bot.transcript == [*said, "Is it green?", "No, not green."]


def test_a_message_that_an_operator_deleted_is_not_sent_again(admin_client):
    bot = Bot()
    bot.talk([*order_talk(3), "My passport number is X99-1234567.", "Please do not send me that."])
    secret = bot.conversation.messages.get(content__contains="passport")
    admin_client.post(f"/admin/conversations/message/{secret.pk}/delete/", {"post": "yes"})
    assert "X99" not in json.dumps(bot.say("Sorry."))
    assert bot.outcome == Outcome.BUILT


def test_what_a_bot_keeps_ahead_of_its_window_stays_ahead():
    examples = [{"role": "user", "content": "An example?"}, {"role": "assistant", "content": "An answer."}]
    bot = Bot(lead=examples, policy={"strategy": "last_turns", "max_turns": 4})
    sent = bot.talk(said := order_talk(9))
    assert texts(sent[-1]) == ["An example?", "An answer.", *said[-8:-1]]

    bot.lead = [
        {"role": "user", "content": "Summary so far: lamps."},
        {"role": "assistant", "content": "OK."},
    ]
    assert texts(bot.say("Well?")) == ["Summary so far: lamps.", "OK.", *said[-6:], "Well?"]


@pytest.mark.parametrize(
    ("system", "with_history", "options"),
    [
        ("Does this ask for something unsafe? Answer yes or no.", False, {}),
        ("You check the tone of the last reply.", True, {}),
        (PROMPT, True, {"agent": "checker"}),
        (PROMPT, True, {"app": "another"}),
    ],
)
def test_a_call_that_may_be_a_side_call_is_not_given_the_transcript(system, with_history, options):
    bot = Bot()
    bot.talk(order_talk(4))
    messages = [*(bot.history[-2:] if with_history else []), {"role": "user", "content": "Is this fine?"}]
    bot.call(bot.head | {"system": system, "messages": messages}, "yes", **options)
    assert bot.outcome == Outcome.SIDE


def test_a_lone_message_is_mended_if_it_is_asked_as_the_main_threads_are():
    bot = Bot()
    bot.talk(said := order_talk(4))
    bot.window = 1
    assert texts(bot.say("Is it blue?")) == [*said, "Is it blue?"]

    bot.head["max_tokens"] = 500
    assert texts(bot.say("Name a colour.")) == ["Name a colour."]


def test_the_main_thread_is_mended_between_its_side_calls():
    said, bot = order_talk(6), Bot()
    guardrail = {"model": "claude-haiku-4-5", "max_tokens": 5, "system": "Is this rude? Answer yes or no."}
    for question, answer in zip(said[::2], said[1::2], strict=True):
        bot.call(guardrail | {"messages": [{"role": "user", "content": question}]}, "no")
        assert bot.outcome == Outcome.SIDE
        sent = bot.say(question, answer)
    assert texts(sent) == said[:-1]


def test_a_budget_that_the_prompt_alone_fills_does_not_cost_the_bot_its_history():
    bot = Bot(system=PROMPT * 50, policy={"strategy": "hybrid", "token_budget": 300})
    assert len(bot.talk(order_talk(4))[-1]["messages"]) == 5
    assert bot.outcome == Outcome.OVER_BUDGET


def test_a_tool_loop_longer_than_the_window_keeps_its_question_its_thinking_and_its_prefix():
    settings = {"type": "enabled", "budget_tokens": 1024}
    bot = Bot(
        policy={"strategy": "hybrid", "token_budget": 1300, "cache": False}, tools=TOOLS, thinking=settings
    )
    bot.talk(order_talk(30))
    sent = [bot.say("Find my order.", [thinking("s0"), tool_call(0)])]
    sent += [bot.say(tool_result(n), [thinking(f"s{n + 1}"), tool_call(n + 1)]) for n in range(4)]

    assert sent[-1]["messages"][-9:] == bot.history[-10:-1]
    assert sent[-1]["messages"][:-8] == sent[0]["messages"]
    assert (sent[-1]["system"], sent[-1]["thinking"], bot.betas) == (sent[0]["system"], settings, [])


def test_a_bot_that_renames_its_tool_calls_has_its_results_paired():
    bot = Bot(tools=TOOLS)
    bot.talk(order_talk(3))
    bot.say("Find my order.", [tool_call(0)])
    bot.history[-1]["content"] = [tool_call(0) | {"id": "toolu_7"}]
    assert "No result" not in json.dumps(bot.say(tool_result(7)))


def test_thinking_that_is_bound_to_its_prefix_may_be_dropped_once_the_policy_changes_that():
    bot = Bot(model="claude-opus-5-5", tools=TOOLS, thinking={"type": "adaptive", "display": "summarized"})
    bot.say("Find my order.", [thinking("s0"), tool_call(0)])
    assert bot.say(tool_result(0))["thinking"] == bot.head["thinking"]

    bot.talk(order_talk(3))
    sent = bot.say("And the other?")
    assert sent["thinking"] == bot.head["thinking"] | {
        "block_binding": {"prefix_mismatch_behavior": "drop_block"}
    }
    assert bot.betas == [THINKING_BINDING]


def test_a_system_message_after_the_question_stays_last():
    bot, reminder = Bot(), {"role": "system", "content": "Answer in French."}
    bot.talk(said := order_talk(5))
    messages = [*bot.history[-2:], {"role": "user", "content": "Well?"}, reminder]
    assert texts(bot.call(bot.head | {"messages": messages}, "Oui.")) == [*said, "Well?", "Answer in French."]


def test_a_compaction_that_has_left_the_bots_window_comes_first_with_its_beta():
    compaction = {"type": "compaction", "content": "They spoke of lamps.", "signature": "signed"}
    bot = Bot()
    bot.talk(order_talk(3))
    bot.say("Go on.", [compaction, {"type": "text", "text": "Certainly, I will."}])
    sent = bot.talk([f"Now {number}." for number in range(8)])[-1]
    assert (sent["messages"][0]["content"][0], bot.betas) == (compaction, ["compact-2026-09-04"])


@pytest.mark.parametrize(
    "changes",
    [
        {"messages": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello, how can"}]},
        {"messages": [{"role": "user", "content": "Hi", "novel": 1}]},
        {"messages": []},
        {"messages": "Hi"},
        {"thread": {"type": "continue", "previous_message_id": "msg_1"}},
    ],
)
def test_a_resumed_reply_a_history_on_the_server_and_an_unknown_form_are_not_rebuilt(changes):
    request = {"model": "claude-sonnet-4-6", "messages": [{"role": "user", "content": "Hi"}]}
    assert mending.can_rebuild(request)
    assert not mending.can_rebuild(request | changes)


def test_summaries_follow_the_apps_policy_and_stop_with_its_mode():
    bot = Bot(policy={"strategy": "summary", "token_budget": 500})
    bot.talk(order_talk(3))
    assert bot.conversation.context_settings().token_budget == 500
    assert bot.conversation.context_fetched_at

    request = bot.head | {"messages": [*bot.history[-4:], {"role": "user", "content": "Well?"}]}
    observed = {"user_id": "u", "session_id": "s", "app": "shop", "gateway": GatewayNote()}
    record_calls([CallIn.model_validate(observed | {"request": request, "response": message()})])
    assert bot.conversation.context_fetched_at is None


@pytest.mark.parametrize(("is_database_down", "outcome"), [(False, Outcome.LATE), (True, Outcome.FAILED)])
def test_a_bot_does_not_wait_for_a_policy_that_hangs(monkeypatch, settings, is_database_down, outcome):
    settings.GATEWAY_POLICY_SECONDS, released = 0.05, threading.Event()
    known = SimpleNamespace(current={"shop": Rollout(app="shop", mode="policy")}, have_had_policy=set())
    monkeypatch.setattr(modes, "rollouts", SimpleNamespace(get=lambda: known, is_stale=is_database_down))
    monkeypatch.setattr(mending, "mend", lambda *given: released.wait(60))
    request = {"model": "claude-sonnet-4-6", "messages": [{"role": "user", "content": "Hi"}]}

    call = Call(Route.MESSAGE, Key(1, "shop"), Labels("u", "s", "shop"), {}, encode(request), request)
    prepared = asyncio.run(modes.prepare(call))
    released.set()
    assert (prepared.body, prepared.note["outcome"]) == (None, outcome)


def test_with_user_memory_even_a_sessions_first_call_knows_the_users_earlier_ones():
    policy = {"strategy": "hybrid", "user_memory": True}
    Bot(policy=policy, session="monday").say("Leave parcels at the blue house.")
    friday = Bot(policy=policy, session="friday")

    sent = friday.talk(["Where is my parcel?", "Next door.", "Which house?", "The blue one."])

    assert ["user: Leave parcels at the blue house." in json.dumps(each) for each in sent] == [True, True]
    assert Conversation.objects.get(session_id="friday").message_count == 4


def test_a_turn_that_is_over_the_budget_goes_out_with_the_record_of_older_ones():
    bot = Bot(policy={"strategy": "auto", "token_budget": 900})
    bot.talk(order_talk(20))
    request = bot.head | {
        "messages": [*bot.history[-4:], {"role": "user", "content": "My log: " + "err " * 2000}]
    }
    call = Call(Route.MESSAGE, Key(1, "shop"), Labels("u", "s", "shop", ""), {}, encode(request), request)
    with pytest.raises(mending.NotMended) as raised:
        mending.mend(call, bot.policy)

    assert raised.value.outcome == Outcome.OVER_BUDGET
    assert "48213" in raised.value.record


@pytest.mark.parametrize("window", [1, 5])
@pytest.mark.parametrize("kept", ["Reply: ", ""])
def test_a_prefill_stays_last_and_is_no_message_of_the_transcript(window, kept):
    bot, said = Bot(model="claude-haiku-4-5"), order_talk(6)
    prefill = {"role": "assistant", "content": "Reply:"}
    for question, answer in zip(said[::2], said[1::2], strict=True):
        bot.history.append({"role": "user", "content": question})
        sent = bot.call(bot.head | {"messages": [*bot.history[-window:], prefill]}, f" {answer}")
        bot.history.append({"role": "assistant", "content": kept + answer})

    assert (bot.outcome, sent["messages"][-1]) == (Outcome.BUILT, prefill)
    assert [text.removeprefix("Reply: ") for text in texts(sent)[:-1]] == said[:-1]
    assert [text_of(each).removeprefix("Reply: ") for each in bot.transcript] == said
