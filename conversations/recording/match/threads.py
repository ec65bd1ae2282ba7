"""Which of a session's calls make the main thread, the one that the customer sees.

A call's parent is the call whose reply its request carries last. A call is *continued* when a call with a
newer user message descends from it: the chat went on from its reply. A side call is never continued, and
a sub-agent's replies come back only in its own tool loop. So, from the surest evidence to the weakest:

1. An operator's mark, or the bot's label.
2. Agents whose calls are continued are main, unless they ran inside another agent's tool call.
3. While no call is continued, the agent that looks least like a side call is main.
4. An agent that goes on from the main thread's last reply is a hand-over, unless it looks like a side call.

The answer depends on the set of calls and their times, and not on the order in which they arrived.
"""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import median_low

from conversations.recording.match.calls import CUT_AWAY, Call, Traits

SIDE_MARGIN = 2  # A call looks like a side call when its score is this far above the main thread's.


@dataclass(eq=False)
class _Node:
    call: Call
    traits: Traits
    order: int
    parent: "_Node | None" = None
    children: list["_Node"] = field(default_factory=list)
    is_continued: bool = False
    is_main: bool = False

    def __post_init__(self) -> None:
        call = self.call
        self.agent = self.traits.prompt if call.agent.id is None else call.agent.id
        self.given = call.is_main if call.is_settled else call.given_role

    @property
    def tool_answer(self) -> "_Node | None":
        """The call that brought the result of this call's tool."""
        return next((child for child in self.children if child.traits.answers_tool), None)

    def mark_main(self) -> None:
        """The replies that it carries are the main thread's too."""
        node: _Node | None = self
        while node and not node.is_main and node.given is not False:
            node.is_main, node = True, node.parent


@dataclass
class Threads:
    main: set[Call]
    learnt: dict[int, bool]  # By agent id: whether this session has shown it to be main.


def assign(calls: Sequence[Call], *, has_transcript: bool = False) -> Threads:
    """`calls` are in time order. `has_transcript` says that the conversation has messages from elsewhere."""
    with_evidence = [(call, call.traits) for call in calls if call.traits]
    nodes = [_Node(call, traits, order) for order, (call, traits) in enumerate(with_evidence)]
    _link(nodes)
    open_nodes = [node for node in nodes if node.given is None]
    for node in [*(node for node in nodes if node.given), *_continued_threads(nodes)]:
        node.mark_main()
    proven = [node for node in nodes if node.is_main]
    if not proven and (likeliest := _likeliest(open_nodes, nodes, has_transcript)):
        likeliest.mark_main()
    if main := [node for node in nodes if node.is_main]:
        score = median_low(node.traits.side_score for node in main)
        _add_calls_of_main_agents(open_nodes, main, score)
        _add_hand_overs(open_nodes, nodes, score)
    without_evidence = {call for call in calls if not call.traits and call.given_role is not False}
    return Threads({node.call for node in nodes if node.is_main} | without_evidence, _learnt(nodes, proven))


def _link(nodes: list[_Node]) -> None:
    by_reply: dict[int | None, list[_Node]] = defaultdict(list)
    for node in nodes:
        by_reply[node.traits.reply].append(node)
    for node in nodes:
        candidates = (each for digest in node.traits.carried if (each := _sender(node, by_reply[digest])))
        if CUT_AWAY in node.traits.carried:  # Its likeliest parent is the latest call with its settings.
            earlier = reversed(nodes[: nodes.index(node)])
            candidates = (
                each
                for each in earlier
                if each.traits.settings == node.traits.settings and _may_follow(node, each)
            )
        if parent := next(candidates, None):
            node.parent = parent
            parent.children.append(node)
    for node in nodes:
        ancestor = None if node.traits.answers_tool else node.parent
        while ancestor and not ancestor.is_continued:
            ancestor.is_continued, ancestor = True, ancestor.parent


def _sender(node: _Node, alike: list[_Node]) -> _Node | None:
    """Of the calls that gave one reply, the one that `node` most likely has it from."""
    earlier = [each for each in alike if each.order < node.order and _may_follow(node, each)]
    # A later one is a call that named no time and arrived late.
    candidates = earlier[::-1] or [each for each in alike[:1] if _may_follow(node, each)]
    return next((each for each in candidates if each.agent == node.agent), next(iter(candidates), None))


def _may_follow(node: _Node, parent: _Node) -> bool:
    """Whether the link would not make the call descend from itself."""
    return node not in _ancestry(parent) if node.children else node is not parent


def _ancestry(node: _Node | None) -> Iterator[_Node]:
    while node:
        yield node
        node = node.parent


def _turn(node: _Node) -> int:
    return sum(not each.traits.answers_tool for each in _ancestry(node))


def _continued_threads(nodes: list[_Node]) -> list[_Node]:
    """The continued calls, less those of a sub-agent or a checker that keeps a history of its own."""
    accepted = [node for node in nodes if node.given]
    families = _families([node for node in nodes if node.is_continued and node.given is not False])
    if len(families) > 1:
        families = [each for each in families if not any(_starts_afresh(each, other) for other in families)]
    if any(node.call.agent.learnt for node in nodes if node.given is not False):
        families = [each for each in families if not _is_known_side(each)]
    for family in sorted(families, key=lambda family: (_lowest_score(family), -len(family))):
        agents = {node.agent for node in family}
        whole = [node for node in nodes if node.agent in agents]
        if agents & {node.agent for node in accepted} or not (
            _is_inside_tool_call(family[0], nodes, agents, answered=True) or _runs_beside(whole, accepted)
        ):
            accepted += family
    return accepted


def _families(continued: list[_Node]) -> list[list[_Node]]:
    """Calls are one family when they share an agent, or when one carries the other's reply."""
    family_of: dict[int, set[int]] = {node.agent: {node.agent} for node in continued}
    for node in continued:
        if node.parent and node.parent.agent in family_of.keys() - family_of[node.agent]:
            joined = family_of[node.agent] | family_of[node.parent.agent]
            family_of |= dict.fromkeys(joined, joined)
    families: dict[int, list[_Node]] = defaultdict(list)
    for node in continued:
        families[min(family_of[node.agent])].append(node)
    return list(families.values())


def _is_known_side(family: list[_Node]) -> bool:
    """A side agent may have a short exchange with itself. A longer one can still prove it to be main."""
    return all(node.call.agent.learnt is False and not node.parent and not node.given for node in family)


def _starts_afresh(family: list[_Node], other: list[_Node]) -> bool:
    """Whether it has a new thread between each two calls of one that goes on, as a critic of replies does."""
    if family is other or sum(not node.parent for node in family) < 2:
        return False
    return _spans(other, family) and not _spans(family, other)


def _spans(family: list[_Node], other: list[_Node]) -> bool:
    """Whether a call of `other` came between one of these and a call that carries its reply."""
    orders = [node.order for node in other]
    return any(
        bisect(orders, node.order) < bisect(orders, child.order) for node in family for child in node.children
    )


def _is_inside_tool_call(node: _Node, nodes: list[_Node], own: set[int], *, answered: bool = False) -> bool:
    """Whether it began while a tool call of an agent other than `own` was waiting for its result."""
    for caller in nodes[: node.order]:
        if caller.traits.calls_tool and caller.agent not in own and caller is not node.parent:
            answer = caller.tool_answer
            if (answer.order > node.order and answer.agent not in own) if answer else not answered:
                return True
    return False


def _runs_beside(family: list[_Node], main: list[_Node]) -> bool:
    """Whether it works on the same turns as the main thread, where a hand-over would take its own."""
    if not main:
        return False
    if _lowest_score(family) >= _lowest_score(main) + SIDE_MARGIN or family[0].call.agent.learnt is False:
        return True
    questions = {node.traits.question for node in main if node.traits.is_long_question}
    if any(node.traits.question in questions for node in family):
        return True
    agents = {node.agent for node in main}
    turns = [
        node for node in [*main, *(child for each in main for child in each.children)] if node.agent in agents
    ]
    return all(any(a.order < turn.order < b.order for turn in turns) for a, b in pairwise(family))


def _lowest_score(nodes: Iterable[_Node]) -> int:
    return min(node.traits.side_score for node in nodes)


def _rank(node: _Node, nodes: list[_Node]) -> tuple[bool, bool, int, bool, int]:
    """Of calls that could each be the main one, the lowest is taken."""
    traits, is_nested = node.traits, _is_inside_tool_call(node, nodes, {node.agent})
    return (
        is_nested,
        not node.call.agent.learnt,
        traits.side_score,
        not traits.calls_tool,
        -traits.reply_length,
    )


def _likeliest(open_nodes: list[_Node], nodes: list[_Node], has_transcript: bool) -> _Node | None:
    candidates = {  # Each agent's first call stands for it.
        (node.agent, node.traits.settings): node
        for node in reversed(open_nodes)
        if node.call.agent.learnt is not False and not (has_transcript and is_plainly_side(node.call))
    }
    return min(
        sorted(candidates.values(), key=lambda node: node.order),
        key=lambda node: _rank(node, nodes),
        default=None,
    )


def is_plainly_side(call: Call) -> bool:
    return call.agent.has_task or (call.traits is not None and call.traits.side_score >= 2 * SIDE_MARGIN)


def _add_calls_of_main_agents(open_nodes: list[_Node], main: list[_Node], score: int) -> None:
    """Such a call is the latest turn or an edited one, unless the bot uses its prompt for side calls."""
    agents, settings = {node.agent for node in main}, {node.traits.settings for node in main}
    candidates = [node for node in open_nodes if node.agent in agents and not node.is_main]
    askers = defaultdict(list)
    for node in candidates:
        if node.traits.is_long_question and node.parent and not node.traits.answers_tool:
            askers[node.traits.question].append(node)
    # The same words, put after the replies of several turns and never answered back.
    instructions = {
        asked for asked, same in askers.items() if len(same) > 1 and len(set(map(_turn, same))) > 1
    }
    for node in candidates:
        traits = node.traits
        looks_side = traits.side_score >= score + SIDE_MARGIN + (traits.settings in settings)
        caller = node.parent if traits.answers_tool else None
        is_in_side_loop = caller is not None and caller.order < node.order and not caller.is_main
        node.is_main = not (traits.question in instructions or looks_side or is_in_side_loop)


def _add_hand_overs(open_nodes: list[_Node], nodes: list[_Node], score: int) -> None:
    """A new agent's reply has had no chance to come back, if it is the session's latest."""
    main = [node for node in nodes if node.is_main]
    agents, latest = {node.agent for node in main}, main[-1]
    if latest.call.label:  # A bot that labels its main calls would have labelled this one.
        return
    passed_over = agents | {node.agent for node in nodes[: latest.order]}
    hopeful = [
        node for node in open_nodes if node.agent not in passed_over and _may_be_main(node, latest, score)
    ]
    while candidates := [node for node in hopeful if node.order > latest.order and _takes_over(node, latest)]:
        latest = min(candidates, key=lambda node: _rank(node, nodes))
        latest.is_main = True


def _may_be_main(node: _Node, latest: _Node, score: int) -> bool:
    """In doubt it is side: the next turn would prove a hand-over, and nothing would disprove one."""
    if node.call.agent.learnt is not None:
        return node.call.agent.learnt
    is_expected = latest.traits.calls_tool or latest.traits.settings == node.traits.settings
    return node.traits.side_score < score + (SIDE_MARGIN if is_expected else 1)


def _takes_over(node: _Node, latest: _Node) -> bool:
    if latest.traits.reply is None or (latest.traits.calls_tool and node.parent is not latest):
        # It failed, or its tool call is left out of the history: the same question is answered afresh.
        return node.traits.question == latest.traits.question and node.parent is latest.parent
    return node.parent is latest


def _learnt(nodes: list[_Node], proven: list[_Node]) -> dict[int, bool]:
    """An agent is a side one when the main thread has gone on past its call."""
    agents = {node.agent for node in proven}
    # A mark can be taken back, and a thread inside a tool call may yet turn out to be a sub-agent's.
    if (
        not proven
        or any(node.call.agent.marked for node in nodes)
        or _is_inside_tool_call(proven[0], nodes, agents)
    ):
        return {}
    went_on = max(node.order for node in nodes if node.is_main and node.agent in agents)
    main = {node.agent for node in nodes if node.is_main}
    side = [
        node
        for node in nodes
        if node.order < went_on and node.agent not in main and node.call.agent.marked is None
    ]
    sure = [node for node in proven if not _is_in_doubt(node, nodes)]
    lessons = [
        *((node, False) for node in side if len(sure) == len(proven)),
        *((node, True) for node in sure),
    ]
    return {node.call.agent.id: is_main for node, is_main in lessons if node.call.agent.id is not None}


def _is_in_doubt(node: _Node, nodes: list[_Node]) -> bool:
    """Whether its thread, of only two calls, may be about an earlier reply that could be the main one."""
    if node.given or node.parent or node.call.agent.learnt or any(each.children for each in node.children):
        return False
    return any(
        each.agent != node.agent
        and each.given is not False
        and each.call.agent.learnt is not False
        and each.traits.question != node.traits.question
        and each.traits.side_score <= node.traits.side_score
        for each in nodes[: node.order]
    )
