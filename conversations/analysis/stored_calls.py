"""Reading stored calls, in either release's format, as outlines with their usage."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db import DatabaseError, connection
from django.db.models import F
from django.utils.functional import cached_property

from conversations.analysis import outlines
from conversations.analysis.outlines import Field, FieldReader, Outline, Unit
from conversations.context.message_form import MARKER
from conversations.models import Exchange, Fragment, Message
from conversations.models.prompts import PartTexts
from costs.models import Charge
from costs.pricing import names
from costs.usage import Usage
from ctxkit.selects import Select, lists

logger = logging.getLogger(__name__)

_MESSAGES = Select(Message, ["serial", "role", "content", "content_blocks", "tokens"])
_FRAGMENTS = Select(Fragment, ["digest", "value"])


@dataclass(eq=False)
class StoredCall:
    exchange: Exchange
    user_id: str
    app: str
    is_sample: bool
    outline: Outline
    reply: Unit | None

    @property
    def pk(self) -> int:
        return self.exchange.pk

    @property
    def at(self) -> datetime:
        return self.exchange.created_at

    @property
    def charge(self) -> Charge | None:
        return self.exchange.charge

    @property
    def agent(self) -> str:
        return self.charge.agent if self.charge else self.exchange.agent_name

    @cached_property
    def series(self) -> int:
        return outlines.digest_of([self.app, self.agent, self.is_sample])

    @property
    def model(self) -> str:
        """A dated and an undated name are one model."""
        return names.parse(self.charge.model if self.charge else self.exchange.model).plain

    @cached_property
    def setup(self) -> int:
        return self.outline.setup(self.model)

    @cached_property
    def usage(self) -> Usage | None:
        return Usage.read(self.charge.usage) if self.charge else None

    @cached_property
    def is_whole(self) -> bool:
        """Whether the billed prompt is the request as we have it, once."""
        if not self.usage or self.exchange.has_server_history or self.exchange.is_cut:
            return False
        if self.reply and self.reply.calls_server:
            return False
        used_tools = self.usage.server_tool_use and any(self.usage.server_tool_use.model_dump().values())
        return not used_tools and [each.type for each in self.usage.iterations or []] in ([], ["message"])

    @cached_property
    def is_comparable(self) -> bool:
        """Some tracers drop both the markers and the cache's counts, which then only seem to be 0."""
        if not (self.charge and self.usage and self.is_whole and self.charge.prompt_tokens):
            return False
        counts = (self.usage.cache_read_input_tokens, self.usage.cache_creation_input_tokens)
        return counts != (None, None) or not (self.outline.markers or "rebuilt_from" in self.charge.usage)


class Reader:
    """Reads each prompt once, however many calls it is asked for."""

    def __init__(self) -> None:
        self._parts, self._fields = PartTexts(), FieldReader()
        self._known: dict[tuple[str, str], Field] = {}

    def calls(self, ids: Collection[int]) -> dict[int, StoredCall]:
        """Those that are still stored, and came with their messages."""
        rows = Exchange.objects.select_related("charge", "agent").defer(
            "charge__lines", "charge__tags", "agent__segments", "agent__word_pairs", "agent__tools"
        )
        columns = {"user_id": "user_id", "own_app": "app", "is_sample": "is_sample"}
        labelled = rows.annotate(
            reply_serial=F("reply__serial"),
            **{name: F(f"conversation__{of}") for name, of in columns.items()},
        )
        by_conversation: dict[UUID, list[Any]] = defaultdict(list)
        for exchange in labelled.in_bulk(ids).values():
            if exchange.held or exchange.extra.get("inserted"):
                by_conversation[exchange.conversation_id].append(exchange)
        self._parts.load(each.prompt for calls in by_conversation.values() for each in calls)
        return {call.pk: call for pk, calls in by_conversation.items() for call in self._read(pk, calls)}

    def lines(self, ids: Collection[int]) -> dict[int, frozenset[int]]:
        """The lines of these calls' prompts and tools."""
        found = {}
        exchanges = Exchange.objects.only("conversation", "prompt", "extra").in_bulk(ids)
        self._parts.load(each.prompt for each in exchanges.values())
        for pk, exchange in exchanges.items():
            is_old = exchange.prompt is None
            fragments = (
                _fragments(exchange.conversation_id, [exchange.extra.get("head", 0)]) if is_old else {}
            )
            try:
                tools, system = (self._field(exchange, fragments, name) for name in ("tools", "system"))
            except KeyError:  # It has just been deleted, with its parts.
                continue
            found[pk] = tools.lines | system.lines
        return found

    def _read(self, conversation_id: UUID, exchanges: Sequence[Any]) -> Iterator[StoredCall]:
        serials = [serial for each in exchanges for run in each.held for serial in run]
        serials += [each.reply_serial for each in exchanges if each.reply_serial is not None]
        fragments = _fragments(conversation_id, set().union(*(each.fragment_digests for each in exchanges)))
        try:
            stored = _messages(conversation_id, min(serials), max(serials)) if serials else {}
            unstored = {
                digest: outlines.message_unit(value["role"], value["content"])
                for digest, value in fragments.items()
                if "role" in value
            }
            for each in exchanges:
                outline = self._outline(each, fragments, _sent(each, stored, unstored))
                reply = stored.get(each.reply_serial) or unstored.get(each.extra.get("side_reply"))
                app = each.charge.app if each.charge else each.agent.app if each.agent else each.own_app
                yield StoredCall(each, each.user_id, app, each.is_sample, outline, reply)
        except DatabaseError:
            raise
        except Exception:  # One odd request must not hold up the analysis of all later ones.
            logger.exception("The calls of conversation %s could not be analysed", conversation_id)

    def _outline(self, exchange: Exchange, fragments: Mapping[int, Any], sent: list[Unit | None]) -> Outline:
        tools, system = (self._field(exchange, fragments, name) for name in ("tools", "system"))
        options = self._values(exchange, fragments, [*outlines.SETTINGS, MARKER])
        if exchange.prompt is None:
            marked = {index: unit.marker for index, unit in enumerate(sent) if unit}
        else:
            marked = {
                index: outlines.lifetime_of(each) for index, _, each in exchange.extra.get("markers", [])
            }
        if automatic := outlines.lifetime_of(options.pop(MARKER, None)):
            marked[len(sent) - 1] = automatic
        lifetimes = [unit.marker for unit in [*tools.units, *system.units]]
        lifetimes += [marked.get(index) for index, unit in enumerate(sent) if unit]
        markers = {index: lifetime for index, lifetime in enumerate(lifetimes) if lifetime}
        return Outline(tools, system, list(filter(None, sent)), options, markers)

    def _field(self, exchange: Exchange, fragments: Mapping[int, Any], name: str) -> Field:
        key = name, repr(exchange.extra.get("head") if exchange.prompt is None else exchange.prompt.get(name))
        if key not in self._known:
            read = self._fields.tools if name == "tools" else self._fields.system
            self._known[key] = read(self._values(exchange, fragments, [name]).get(name))
        return self._known[key]

    def _values(self, exchange: Exchange, fragments: Mapping[int, Any], wanted: list[str]) -> dict[str, Any]:
        if exchange.prompt is None:
            head = fragments.get(exchange.extra.get("head"), {})
        else:
            head = self._parts.join(
                {name: exchange.prompt[name] for name in wanted if name in exchange.prompt}
            )
        return {name: head[name] for name in wanted if head.get(name) is not None}


def _sent(exchange: Exchange, stored: Mapping[int, Unit], unstored: Mapping[int, Unit]) -> list[Unit | None]:
    """As `Exchange.messages` puts them together. None stands for one that an operator has deleted."""
    other_forms = dict([*exchange.extra.get("variants", []), *exchange.extra.get("altered", [])])
    sent = [
        unstored.get(other_forms[serial]) if serial in other_forms else stored.get(serial)
        for serial in exchange.serials
    ]
    for index, digest in sorted(exchange.extra.get("inserted", [])):
        sent.insert(index, unstored.get(digest))
    return sent


def _messages(conversation_id: UUID, first: int, last: int) -> dict[int, Unit]:
    rows = _MESSAGES.rows(
        "conversation_id = %s AND serial BETWEEN %s AND %s", _id(conversation_id), first, last
    )
    return {
        serial: outlines.message_unit(role, text if blocks is None else blocks, tokens)
        for serial, role, text, blocks, tokens in rows
    }


def _fragments(conversation_id: UUID, digests: Collection[int]) -> dict[int, Any]:
    return {
        row[0]: row[1]
        for listed, some in lists(digests)
        for row in _FRAGMENTS.rows(
            f"conversation_id = %s AND digest IN {listed}", _id(conversation_id), *some
        )
    }


def _id(conversation_id: UUID) -> UUID | str:
    return conversation_id if connection.features.has_native_uuid_field else conversation_id.hex
