"""One point of a conversation, under every strategy."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from conversations import search
from conversations.context import STRATEGIES, Corrections, Settings, Source, build, key_facts, keywords
from conversations.context.building import with_defaults
from conversations.context.facts import corrected_facts
from conversations.contextmap.finding import IN_THINKING, ONLY_IN_NEXT, Finder, any_part
from conversations.contextmap.forms import MapForm
from conversations.contextmap.rows import RecordedRow, ReplayedRow, Row, StrategyRow
from conversations.contextmap.strips import Cell, Strips, fate_counts
from conversations.lab import recorded
from conversations.lab.replay import Replay
from conversations.lab.turn_costs import LargerBudget, cheaper_budget, cost_of_turn
from conversations.models import Conversation, LabResult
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
    lookalike: bool = False  # It lacks the fact, though Find marks the same letters in its request.

    @property
    def is_remembered(self) -> bool:
        return self.found_in not in ("", ONLY_IN_NEXT)


class ContextMap:
    """The rows of the map at one turn. Use it only while `source` is open."""

    def __init__(self, conversation: Conversation, source: Source, form: MapForm) -> None:
        self.conversation, self.form = conversation, form
        self.source = source.undated() if form.given("later") else source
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
        replayed = self._replayed()
        rows: list[Row] = [
            replayed if replayed and replayed.name == name else self._planned(name) for name in STRATEGIES
        ]
        return {row.name: row for row in [*rows, *filter(None, [replayed, self.recorded])]}

    @cached_property
    def lab_result(self) -> LabResult | None:
        """The result whose miss led here."""
        results = LabResult.objects.filter(pk=self.form.given("lab"), replay__conversation=self.conversation)
        return results.select_related("candidate__run").first() if self.form.given("lab") else None

    @property
    def is_changed_since_the_lab(self) -> bool:
        """Whether the lab missed this fact here, and its replay now holds it."""
        if not self.lab_result or self.message:
            return False
        missed = any(
            (each["needed_at"], each["text"]) == (self.upto, self.find) for each in self.lab_result.misses
        )
        return missed and any(
            isinstance(each.row, ReplayedRow) and each.is_remembered for each in self.drawn_rows
        )

    @property
    def leaves_out_later_text(self) -> bool:
        """Whether operators have written facts, corrections or a summary since this point."""
        return self._known is not self.source

    @cached_property
    def recorded(self) -> RecordedRow | None:
        """The call that the URL names, or else the last one that was made here."""
        messages = self.conversation.messages.current()
        calls = self.conversation.exchanges.main().filter(last__in=messages.filter(position=self.length - 1))
        calls = calls.select_related("charge").order_by("created_at", "pk")
        call = None if self.message else calls.filter(pk=self.form.given("call")).first() or calls.last()
        serials = messages.values_list("serial", flat=True)[: self.length]
        return RecordedRow(call, list(serials), self.source.factor) if call else None

    @property
    def opened(self) -> Row:
        return self.rows.get(self.form.given("strategy"), self.rows[self.policy.strategy])

    @property
    def compared(self) -> Row | None:
        other = self.rows.get(self.form.given("compare"))
        return None if other is self.opened else other

    @cached_property
    def larger_budget(self) -> LargerBudget | None:
        """One that would have made the open row cheaper."""
        row = self.opened
        return cheaper_budget(self.source, row.context) if type(row) is StrategyRow else None

    @cached_property
    def match_positions(self) -> Sequence[int]:
        """The messages, as far as this point, that hold what is being looked for."""
        if not self.find:
            return []
        if self._finder:
            entries = self.source.history.entries
            return [at for at in range(self.length) if self._finder(entries[at].text)]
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
        return list(map(self._drawn, self.rows.values()))

    @cached_property
    def suggestions(self) -> list[str]:
        found = key_facts(self.source.history, self.length, SUGGESTED_FACTS)
        return [fact.value for fact in corrected_facts(found, Corrections.of(self._known.corrections))]

    def only_in(self, row: Row, other: Row) -> str:
        """The turns of which `row` has a message word for word that `other` has not."""
        pairs = enumerate(zip(row.fates, other.fates, strict=True))
        alone = [at for at, (ours, theirs) in pairs if ours in WORD_FOR_WORD and theirs not in WORD_FOR_WORD]
        return self.strips.turns_in_words(alone)

    def _drawn(self, row: Row) -> DrawnRow:
        window = context_window(self.conversation.model)
        overflows = window is not None and (row.tokens or 0) > window
        drawn = DrawnRow(row, self.strips.of_fates(row.fates), fate_counts(row.fates), "", overflows)
        if not self.find:
            return drawn
        place = row.place_of(any_part(self.find), was_said=bool(self.match_positions))
        if not self._finder:
            return replace(drawn, found_in=place)
        whole = row.place_of(self._finder, was_said=bool(self.match_positions))
        if whole == IN_THINKING:  # That was written from the bot's own request, so the lab gives no credit.
            whole = ""
        return replace(drawn, found_in=whole, lookalike=bool(place and not whole))

    @cached_property
    def _finder(self) -> Finder | None:
        """After a link from the lab or a probe, a fact is looked for just as it was there."""
        if self._replay:
            return self._replay.finder_of(self.find)
        probe = (
            self.form.given("probe") and self.conversation.probes.filter(pk=self.form.given("probe")).first()
        )
        for keyword in keywords.parse(probe.keywords) if probe else []:
            if self.find in keyword.split("|"):
                return partial(_has_keyword, keyword)
        return None

    @cached_property
    def _known(self) -> Source:
        return self.source.as_of(self.upto)

    @cached_property
    def _replay(self) -> Replay | None:
        return Replay(self.source, recorded.calls_of(self.conversation)) if self.lab_result else None

    def _replayed(self) -> ReplayedRow | None:
        if not (self.lab_result and self._replay):
            return None
        candidate = self.lab_result.candidate
        policy = candidate.policy
        settings = self.form.settings(policy.strategy, policy)
        built = self._replay.context_at(
            policy, settings, candidate.server_edit, upto=self.upto, message=self.message
        )
        return ReplayedRow(*built, is_policy=False, candidate=candidate)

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
            is_policy=with_defaults(settings) == with_defaults(self.policy.settings()),
        )


def _has_keyword(keyword: str, text: str) -> bool:
    return bool(keywords.score(text, keyword).found)
