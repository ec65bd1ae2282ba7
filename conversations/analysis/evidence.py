"""What two stored calls show about a cache miss. It is read when it is asked for, and never stored."""

from bisect import bisect_left
from dataclasses import dataclass
from datetime import timedelta
from itertools import zip_longest
from typing import Any, NamedTuple

from django.template.defaultfilters import pluralize
from django.utils.text import capfirst, get_text_list

from conversations.analysis import prompt_lines
from conversations.analysis.causes import EXPECTED, Cause, Kind
from conversations.analysis.findings import Finding
from conversations.analysis.outlines import SETTINGS
from conversations.context import mask, text_of
from conversations.context.blocks import as_json
from conversations.context.message_form import bare
from conversations.context.validity import unmarked
from conversations.models import CacheMiss, Exchange
from conversations.models.prompts import PartTexts

MOST_TRIED = 10
AROUND = 100  # Characters on each side of a difference.
MARGIN = 500  # More are masked than are shown, so that no secret is cut in two first.
MOST_TOOLS = 12
# For each cause, the first that it can hide of the tools, the system prompt, the settings and the messages.
_NEXT_IN_ORDER = {Cause.NO_MARKER: 0, Cause.MODEL: 0, Cause.TOOLS: 1, Cause.SYSTEM: 2, Cause.SETTINGS: 3}

Request = dict[str, Any]


class Difference(NamedTuple):
    note: str
    before: str = ""
    after: str = ""


@dataclass(frozen=True)
class Evidence:
    """`before` and `after` quote the two requests, so only readers of conversations may see them."""

    miss: CacheMiss
    call: Exchange
    earlier: Exchange | None
    note: str
    before: str
    after: str

    @property
    def is_quoting(self) -> bool:
        return bool(self.before or self.after)

    @property
    def quoted(self) -> set[Any]:
        """The ids of the conversations that it quotes."""
        return {each.conversation_id for each in (self.call, self.earlier) if each and self.is_quoting}

    def __str__(self) -> str:
        return f"{self.note} Before: “{self.before}” After: “{self.after}”" if self.is_quoting else self.note


def of_finding(finding: Finding) -> Evidence | None:
    """From its newest miss whose two calls are still stored."""
    newest = list(finding.misses(finding.kind).reverse().select_related("profile")[:MOST_TRIED])
    ids = [pk for miss in newest for pk in (miss.earlier, miss.profile.exchange_id) if pk]
    stored = set(Exchange.objects.filter(pk__in=ids).values_list("pk", flat=True))
    kept = [miss for miss in newest if miss.profile.exchange_id in stored]
    example = next((miss for miss in kept if miss.earlier in stored), kept[0] if kept else None)
    return of_miss(example) if example else None


def of_miss(miss: CacheMiss) -> Evidence | None:
    ids = list(filter(None, [miss.profile.exchange_id, miss.earlier]))
    calls = Exchange.objects.select_related("conversation").in_bulk(ids)
    if (call := calls.get(miss.profile.exchange_id)) is None:
        return None
    earlier = calls.get(miss.earlier)
    found = _difference(miss, earlier, call) if earlier else None
    if found and earlier and (others := _later_differences(miss, earlier, call)):
        also = f"{capfirst(get_text_list(others, 'and'))} changed too."
        found = found._replace(note=f"{also} The amount is saved only if that is cured as well. {found.note}")
    unshown = (
        "The API named this cause."
        if miss.is_diagnosed
        else "The stored calls no longer show the difference."
    )
    return Evidence(miss, call, earlier, *(found or Difference(unshown)))


def _difference(miss: CacheMiss, earlier: Exchange, call: Exchange) -> Difference | None:
    pause = _duration(call.created_at - earlier.created_at)
    match miss.cause:
        case Cause.EXPIRED:
            return Difference(f"This call came {pause} after the one before it.")
        case Cause.NO_MARKER | Cause.UNKNOWN:
            shared = f"About {miss.tokens:,} tokens of this call had been sent {pause} earlier"
            return Difference(f"{shared}, and were not read from the cache.")
        case Cause.HISTORY if miss.kind == Kind.SERVER:
            return Difference("The response says that the server edited the history.")
        case Cause.HISTORY:
            return _history(earlier.request()["messages"], call.request()["messages"])
        case Cause.SETTINGS if miss.kind == Kind.IMAGES:
            return Difference("One of the two calls holds an image, and the other holds none.")
        case Cause.MODEL:
            return (
                Difference("The model differs.", earlier.model, call.model)
                if earlier.model != call.model
                else None
            )
    compare = {Cause.SYSTEM: _system, Cause.TOOLS: _tools, Cause.SETTINGS: _settings}[Cause(miss.cause)]
    return compare(*_heads(earlier, call))


def _later_differences(miss: CacheMiss, earlier: Exchange, call: Exchange) -> list[Any]:
    """What else differs behind the miss's cause, and would have voided the cache without it."""
    start = _NEXT_IN_ORDER.get(Cause(miss.cause))
    if start is None or miss.kind in EXPECTED or earlier.conversation_id != call.conversation_id:
        return []
    heads = _heads(earlier, call)
    messages = [each.request()["messages"] for each in (earlier, call)]
    later = {
        "the tools": _tools(*heads),
        "the system prompt": _system(*heads),
        "a setting": _settings(*heads),
        "earlier messages": len(messages[1]) > 1 and _history(*messages),
    }
    return [name for name, found in list(later.items())[start:] if found]


def _heads(earlier: Exchange, call: Exchange) -> list[Request]:
    parts = PartTexts()
    return [each.head(each.read_fragments(), parts) for each in (earlier, call)]


def _system(before: Request, after: Request) -> Difference | None:
    old, new = (text_of(each.get("system") or "") for each in (before, after))
    if old == new:
        return None
    line = old.count("\n", 0, _alike(old, new)) + 1
    return Difference(f"Line {line:,} of the system prompt differs.", *_excerpts(old, new))


def _definitions(request: Request) -> dict[str, str]:
    """Of the tools in the cached prefix, by name."""
    loaded = (tool for tool in request.get("tools") or [] if not tool.get("defer_loading"))
    return {prompt_lines.tool_name(tool): as_json(unmarked(tool)) for tool in loaded}


def _tools(before: Request, after: Request) -> Difference | None:
    old, new = _definitions(before), _definitions(after)
    if old.keys() != new.keys():
        gone, added = ([name for name in one if name not in other] for one, other in ((old, new), (new, old)))
        return Difference("Each call has tools that the other lacks.", _listed(gone), _listed(added))
    if swapped := [pair for pair in zip(old, new, strict=True) if pair[0] != pair[1]]:
        return Difference("These tools swapped places.", *map(_listed, zip(*swapped, strict=True)))
    for name, text in new.items():
        if text != old[name]:
            what = "keys come in another order" if sorted(text) == sorted(old[name]) else "text differs"
            was, now = _excerpts(old[name], text)
            return Difference(f"In one tool's definition, the {what}.", f"{name}: {was}", f"{name}: {now}")
    return None


def _settings(before: Request, after: Request) -> Difference | None:
    name = next((name for name in SETTINGS if before.get(name) != after.get(name)), None)
    if name is None:
        return None
    values = (as_json(each[name]) if each.get(name) is not None else "(not set)" for each in (before, after))
    return Difference(f"The setting {name} differs.", *_excerpts(*values))


def _history(before: list[Request], after: list[Request]) -> Difference | None:
    old, new = ([(each["role"], bare(each["content"])) for each in sent] for sent in (before, after))
    at = next((at for at, (one, other) in enumerate(zip_longest(old, new)) if one != other), len(old))
    if at >= min(len(old), len(new)):
        return None
    texts = [text_of(sent[at][1]) for sent in (old, new)]
    if new[at] in old[at + 1 :]:
        count = old.index(new[at], at + 1) - at
        gone = f"{count:,} message{pluralize(count)}"
        note = f"This call left out {gone} of the one before, from number {at + 1:,}."
        return Difference(note, *_excerpts(*texts))
    if texts[0] == texts[1]:
        texts = [as_json(sent[at][1]) for sent in (old, new)]
    return Difference(f"Message {at + 1:,} was sent in another form.", *_excerpts(*texts))


def _excerpts(old: str, new: str) -> tuple[str, str]:
    """The line of each text in which the two first differ."""
    start = max(0, _alike(old, new) - AROUND - MARGIN)
    old, new = (mask(text[start : start + 2 * (AROUND + MARGIN)]) for text in (old, new))
    at = _alike(old, new)
    first = old.rfind("\n", 0, at) + 1

    def excerpt(text: str) -> str:
        end = len(text) if (end := text.find("\n", at)) < 0 else end
        shown = text[max(first, at - AROUND) : min(end, at + AROUND)]
        return f"{'…' * (first < at - AROUND)}{shown}{'…' * (end > at + AROUND)}" or "(nothing)"

    return excerpt(old), excerpt(new)


def _alike(old: str, new: str) -> int:
    """How many characters the two begin with alike."""
    return bisect_left(range(min(len(old), len(new))), True, key=lambda at: old[: at + 1] != new[: at + 1])


def _listed(names: list[str] | tuple[str, ...]) -> str:
    more = f" and {len(names) - MOST_TOOLS:,} more" if len(names) > MOST_TOOLS else ""
    return ", ".join(names[:MOST_TOOLS]) + more or "(none)"


def _duration(span: timedelta) -> str:
    seconds = round(span.total_seconds())
    if seconds < 60:
        return f"{seconds} s"
    return f"{seconds // 60} min {seconds % 60} s" if seconds < 3600 else f"{seconds / 3600:,.1f} h"
