"""One point of a conversation, under every strategy."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from conversations import search
from conversations.context import STRATEGIES, Corrections, Settings, Source, build, key_facts
from conversations.context.facts import corrected_facts
from conversations.contextmap.forms import MapForm
from conversations.contextmap.rows import RecordedRow, Row, StrategyRow
from conversations.contextmap.strips import Cell, Strips, fate_counts
from conversations.lab.replay import cost_of_turn
from conversations.models import Conversation
from costs.pricing import context_window

SUGGESTED_FACTS = 5
WORD_FOR_WORD = ("sent", "recalled")


@dataclass(frozen=True)
class DrawnRow:
    """A row as it is drawn."""

    row: Row
    cells: list[Cell]
    fate_counts: str
    found_in: str
    overflows: bool


class ContextMap:
    """The rows of the map at one turn. Use it only while `source` is open."""

    def __init__(self, conversation: Conversation, source: Source, form: MapForm) -> None:
        self.conversation, self.source, self.form = conversation, source, form
        self.policy = conversation.effective_policy
        self.message: str | None = form.given("message")
        self.find: str = form.given("find") or ""
        self.turns = max(len(source.history.turn_starts), 1)
        self.upto = self._upto()
        self.length = build(source, Settings("full"), upto=self.upto, message=self.message).scene.stored
        self.strips = Strips(self.length, source.history.turn_starts)
        self.turn = self.strips.turn_of(self.upto - 1)

    @property
    def is_empty(self) -> bool:
        return not (self.length or self.message)

    @property
    def question(self) -> str:
        starts = self.source.history.turn_starts
        return self.message or (self.source.history.entries[starts[self.turn - 1]].text if starts else "")

    @cached_property
    def rows(self) -> dict[str, Row]:
        rows: list[Row] = [self._planned(name) for name in STRATEGIES]
        return {row.name: row for row in [*rows, *filter(None, [self.recorded])]}

    @cached_property
    def recorded(self) -> RecordedRow | None:
        """The call that the URL names, or else the last one that was made here."""
        messages = self.conversation.messages.current()
        calls = self.conversation.exchanges.main().filter(last__in=messages.filter(position=self.length - 1))
        calls = calls.select_related("charge").order_by("created_at", "pk")
        call = None if self.message else calls.filter(pk=self.form.given("call")).first() or calls.last()
        serials = messages.values_list("serial", flat=True)[: self.length]
        return RecordedRow(call, list(serials)) if call else None

    @property
    def opened(self) -> Row:
        return self.rows.get(self.form.given("strategy"), self.rows[self.policy.strategy])

    @property
    def compared(self) -> Row | None:
        other = self.rows.get(self.form.given("compare"))
        return None if other is self.opened else other

    @cached_property
    def match_positions(self) -> Sequence[int]:
        """The messages, as far as this point, that hold what is being looked for."""
        if not self.find:
            return []
        found = search.messages_with(self.conversation, self.find).filter(superseded=False)
        return sorted(at for at in found.values_list("position", flat=True) if at < self.length)

    @property
    def match_turns(self) -> str:
        return self.strips.turns_in_words(self.match_positions)

    @property
    def matches(self) -> list[Cell]:
        return self.strips.of_matches(self.match_positions)

    @cached_property
    def drawn_rows(self) -> list[DrawnRow]:
        window = context_window(self.conversation.model)
        return [
            DrawnRow(
                row,
                self.strips.of_fates(row.fates),
                fate_counts(row.fates),
                found_in=self.find and row.place_of(self.find, self.match_positions),
                overflows=window is not None and (row.tokens or 0) > window,
            )
            for row in self.rows.values()
        ]

    @cached_property
    def suggestions(self) -> list[str]:
        found = key_facts(self.source.history, self.length, SUGGESTED_FACTS)
        return [fact.value for fact in corrected_facts(found, Corrections.of(self.source.corrections))]

    def only_in(self, row: Row, other: Row) -> str:
        """The turns of which `row` has a message word for word that `other` has not."""
        pairs = enumerate(zip(row.fates, other.fates, strict=True))
        alone = [at for at, (ours, theirs) in pairs if ours in WORD_FOR_WORD and theirs not in WORD_FOR_WORD]
        return self.strips.turns_in_words(alone)

    def _upto(self) -> int:
        """The end of the turn. A link may point inside one, and that holds until another turn is chosen."""
        history, turn = self.source.history, self.form.given("turn")
        upto = min(self.form.given("upto") or 0, len(history))
        if upto and turn in (None, Strips(0, history.turn_starts).turn_of(upto - 1)):
            return int(upto)
        return history.turn_starts[turn] if turn and turn < self.turns else len(history)

    def _planned(self, strategy: str) -> StrategyRow:
        settings = self.form.settings(strategy, self.policy)
        return StrategyRow(
            build(self.source, settings, upto=self.upto, message=self.message),
            cost_of_turn(self.source, settings, upto=self.upto, message=self.message),
            is_policy=settings == self.policy.settings(),
        )
