"""Running `match` by itself, with no database."""

from datetime import datetime

from conversations.context import text_of
from conversations.recording import traits
from conversations.recording.agents import Signature
from conversations.recording.match import NewCall, State, match
from conversations.recording.match.calls import AgentRoles
from conversations.recording.match.messages import Incoming
from conversations.recording.match.repeats import Identity


def new_call(body):
    """`body` is that of `POST /calls`. Its agent is known by its exact prompt, and nothing is learnt."""
    head = {name: value for name, value in body["request"].items() if name != "messages"}
    messages = [Incoming.of(each["role"], each["content"]) for each in body["request"]["messages"]]
    reply, system = Incoming.of("assistant", body["response"]["content"]), text_of(head.get("system", ""))
    task = traits.task_of(system, messages[-1])
    prompt = Signature("", "", task, system, head).fingerprint
    return NewCall(
        identity=Identity.of_call(body["user_id"], body["response"]["id"], "", ""),
        session_id=body["session_id"],
        at=datetime.fromisoformat(body["created_at"]),
        label=body["agent"] == "main" if "agent" in body else None,
        agent=AgentRoles(prompt, has_task=bool(task)),
        traits=traits.read(head, messages, reply, system=system, task=task, prompt=prompt),
        messages=messages,
        reply=reply,
    )


class Matched:
    """The one session that these batches of calls make, and the keys that would be charged."""

    def __init__(self, *batches):
        state, self.charged = State(), []
        for batch in batches:
            decisions = match(state, list(map(new_call, batch)))
            self.charged += [each.first.key for each in decisions if not each.is_repeat]
            [self.session] = state.named.values()
            if self.session.needs_refiling:
                self.session.refile()
            self.session.transcript.renumber()
            self.session.transcript.mark_stored()

    @property
    def said(self):
        return [(each.role, each.incoming.text) for each in self.session.transcript.messages]

    @property
    def dropped(self):
        """How many earlier messages each main call lacked."""
        placements = (call.placement for call in self.session.calls if call.is_main)
        return [each.last.position + 1 - len(each.held) for each in placements]
