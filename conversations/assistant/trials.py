"""Trying a message on a copy of a conversation. Nothing is stored but the charge."""

from collections import Counter
from dataclasses import dataclass

from conversations import claude
from conversations.context import Content, Context, Settings, build
from conversations.models import Conversation, Message
from conversations.sources import source_of
from costs.models import Purpose
from ctxkit import inputs, jobs
from ctxkit.errors import Refused


@dataclass(frozen=True)
class Trial:
    asked: Content
    turn: int | None
    context: Context
    reply: claude.Reply
    real_reply: Message | None  # What the bot answered at the time, if the message is the turn's own.

    @property
    def messages(self) -> list[dict[str, Content]]:
        blocks = inputs.clean(self.reply.message.to_dict(mode="json", warnings=False)["content"])
        return [{"role": "user", "content": self.asked}, {"role": "assistant", "content": blocks}]

    @property
    def real_messages(self) -> list[dict[str, Content]]:
        return [{"role": "assistant", "content": self.real_reply.body}] if self.real_reply else []

    @property
    def sent(self) -> list[dict[str, Content]]:
        request = self.context.request
        prompt = [{"role": "system", "content": request["system"]}] if "system" in request else []
        return [*prompt, *request["messages"]]

    @property
    def fates(self) -> list[tuple[str, int]]:
        return list(Counter(self.context.fates).most_common())


def run(conversation: Conversation, settings: Settings, message: str, turn: int | None = None) -> Trial:
    """`message` follows the transcript, or takes the place of `turn`. Without it, that turn's own is sent.

    What operators have written since is sent too, so that a fix can be tried on the turn that went wrong.
    """
    opening = _opening(conversation, turn) if turn else None
    asked = opening.body if opening and not message else message
    with source_of(conversation) as source:
        context = build(source.undated(), settings, upto=opening.position if opening else None, message=asked)
        request = context.request
    try:
        reply = claude.ask(conversation, Purpose.TRIAL, **request)
    except jobs.Retry as error:
        raise Refused(str(error), status=424) from error
    replies = conversation.messages.current().filter(turn=turn or 0, role=Message.Role.ASSISTANT)
    real_reply = replies.filter(position__gt=opening.position).first() if opening and not message else None
    return Trial(asked, turn, context, reply, real_reply)


def _opening(conversation: Conversation, turn: int) -> Message:
    opening = conversation.messages.current().filter(turn=turn, role=Message.Role.USER).first()
    if opening is None:
        raise Refused(f"The conversation has no turn {turn}.")
    return opening
