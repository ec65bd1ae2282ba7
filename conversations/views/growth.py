"""How a conversation's context grew, against its model's window."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import ceil

from django.db.models import F, Max, Sum

from conversations.context import count_text, count_tools, default_factor
from conversations.context.tokens import MESSAGE_TOKENS
from conversations.models import Conversation, Message
from conversations.sources import learnt_factor
from costs.pricing import context_window
from ctxkit import charts

MAX_POINTS = 120
# While the history is a smaller share of the window than this, drawing both would flatten the curve.
WINDOW_IN_VIEW = 0.2


@dataclass(frozen=True)
class Point:
    position: int
    turn: int
    tokens: int


class Growth:
    def __init__(self, conversation: Conversation, messages: list[Message] | None = None) -> None:
        """Pass `messages` if all of them are already loaded with their charges, to save two queries."""
        self.conversation, self.messages = conversation, messages
        self.window = context_window(conversation.model)
        self.step = max(ceil(conversation.message_count / MAX_POINTS), 1)
        self.history = self._history()
        self.billed = self._billed()
        self.tokens = self.history[-1].tokens if self.history else 0
        self.share = self.tokens / self.window if self.window else None

    @property
    def figure(self) -> charts.Figure:
        history = _trace("Whole history", self.history, 0) | {"mode": "lines", "fill": "tozeroy"}
        traces = [history | {"fillcolor": "--accent-soft"}]
        if self.billed:
            traces.append(_trace("Billed", self.billed, 1) | {"mode": "lines+markers", "marker": {"size": 4}})
        if self.window:
            traces.append(self._window_trace(self.window))
        return charts.figure(
            *traces,
            showlegend=True,
            hovermode="closest",
            xaxis={"title": {"text": "Message", "standoff": 2}, "tickformat": ",d", "nticks": 5},
            yaxis={"tickformat": "~s", "nticks": 5},
        )

    def _history(self) -> list[Point]:
        factor = learnt_factor(self.conversation.model) or default_factor(self.conversation.model)
        total = count_text(self.conversation.system_prompt) + count_tools(self.conversation.tools)
        points = []
        for position, turn, added in self._runs():
            total += added
            points.append(Point(position, turn, round(total * factor)))
        return points

    def _runs(self) -> Iterable[tuple[int, int, int]]:
        """Where each run of `step` messages ends, in which turn, and the tokens that it adds."""
        if self.messages is not None:
            return [(each.position, each.turn, each.tokens + MESSAGE_TOKENS) for each in self.messages]
        runs = self.conversation.messages.current().values(run=F("position") / self.step).order_by("run")
        added = Sum(F("tokens") + MESSAGE_TOKENS)
        sums = runs.annotate(last=Max("position"), last_turn=Max("turn"), added=added)
        return [(run["last"], run["last_turn"], run["added"]) for run in sums]

    def _billed(self) -> list[Point]:
        """The prompt size of the calls at those points. Either of two neighbours may be the reply."""
        if self.messages is not None:
            return [
                Point(each.position, each.turn, each.charge.prompt_tokens)
                for each in self.messages
                if each.charge
            ]
        near = {point.position - back for point in self.history for back in (0, 1)}
        replies = self.conversation.messages.current().filter(position__in=near, charge__isnull=False)
        prompt = F("charge__input_tokens") + F("charge__cache_read_tokens") + F("charge__cache_write_tokens")
        return [Point(*row) for row in replies.values_list("position", "turn", prompt)]

    def _window_trace(self, window: int) -> charts.Figure:
        return {
            "name": "Window",
            "x": [1, self.conversation.message_count],
            "y": [window, window],
            "mode": "lines",
            "line": {"color": "--bad", "dash": "dash", "width": 1.5},
            "visible": True if self.tokens >= window * WINDOW_IN_VIEW else "legendonly",
            "hovertemplate": "%{y:,} tokens<extra></extra>",
        }


def _trace(name: str, points: list[Point], colour: int) -> charts.Figure:
    return {
        "name": name,
        "x": [point.position + 1 for point in points],
        "y": [point.tokens for point in points],
        "text": [point.turn for point in points],
        "customdata": [f"?at={point.position}#m{point.position}" for point in points],
        "line": {"color": charts.series_colour(colour), "width": 2},
        "hovertemplate": "Turn %{text}: %{y:,} tokens<extra></extra>",
    }
