"""Texts that make careless code slow, and every path that a text takes through the product."""

from datetime import date
from itertools import count, cycle, islice
from uuid import UUID

from django.template import engines
from django.utils.safestring import SafeString

from conversations import context
from conversations.context import Entry, History, Settings, Source, asking, forgetting, keywords
from conversations.lab.needs import Need, Needs
from conversations.search import excerpts, folding
from conversations.summaries import diffs, reading
from conversations.summaries.memory import candidates
from ctxkit import inputs, prose

MODEL = "claude-sonnet-4-6"


def _repeated(unit, before="", after=""):
    return lambda size: before + unit * (size // len(unit)) + after


def _numbered(template):
    return lambda size: "".join(islice((c for n in count(10_000) for c in template.format(n)), size))


TEXTS = {
    "prose": _repeated("The parcel left on Monday, and my order is 48213. "),
    "tabs": _repeated("\t", after="x"),
    "tabs after a secret": _repeated("\t", "My password is swordfish", "x"),
    "indented lines": _repeated("\t\n", "a", "b"),
    "spaces": _repeated(" ", "Could you tell me.", "x"),
    "newlines": _repeated("\n", "a", "b"),
    "marks": _repeated("\u0301\u0323", "e"),
    "Tibetan vowels": _repeated("\u0f73"),
    "one word": _repeated("a"),
    "capitals": _repeated("Ab"),
    "digits": _repeated("1", after="x"),
    "thousands": _repeated(",000", "1", "x"),
    "hyphens": _repeated("a-"),
    "dots": _repeated("1."),
    "brackets": _repeated("["),
    "links": _repeated("[a]("),
    "angles": _repeated("<a "),
    "backticks": _repeated("`a``"),
    "asterisks": _repeated("*a **b "),
    "quotes": _repeated("> "),
    "entities": _repeated("&a"),
    "table": lambda size: "|a" * (size // 8) + "\n" + "|-" * (size // 8) + "\n" + "b\n" * (size // 4),
    "question marks": _repeated("?", after="a"),
    "emoji": _repeated("😀"),
    "Chinese": lambda size: "".join(map(chr, islice(cycle(range(0x4E00, 0x5E00)), size))),
    "Korean": _repeated("\u1100\u1161\u11a8"),
    "ligatures": _repeated("ﷺ"),
    "key names": _repeated("password "),
    "key prefixes": _repeated("eyJaaaaaaaa."),
    "private keys": _repeated("-----BEGIN PRIVATE KEY-----"),
    "secrets": _numbered("password: ab{}x "),
    "identifiers": _numbered("AB{} "),
    "book titles": _numbered("《书{}》\n"),
    "sentences": _numbered("We chose plan {}. "),
    "extracts": _numbered("- User: We chose plan {}.\n"),
}


def _history(text):
    return History(
        map(Entry.of, cycle(["user", "assistant"]), [text, text, "Which order?", "That one.", "Why?"])
    )


def _build(text):
    source = Source(_history(text), MODEL, summaries=[context.StoredSummary(text, 2)])
    for strategy in context.STRATEGIES:
        context.build(source, Settings(strategy, token_budget=1000))


def _memory(text):
    passage = reading.Passage(UUID(int=0), 0, "user", date(2026, 1, 1), text)
    for chunk in reading.chunks([passage]):
        for part in chunk:
            [candidates.candidates_in(sentence, part) for sentence in candidates.sentences_in(part)]


def _forgot(text):
    forgetting.forgotten(_history(text), text, [*asking.requests_for_facts(text, text), "Which order?"])


def _needs(text):
    needs = Needs(["user", "assistant"] * 2, [text, "Noted.", "And then?", text], "")
    for need in needs.of(range(3, 4), 2):
        needs.is_held(need, [], [text[:200]])
    needs.is_held(Need("absent", "name", "absent", 0), [], [text])


def _truncate(text):
    return engines["django"].from_string("{{ text|truncatechars:80 }}").render({"text": text})


def _mark(text):
    excerpts.excerpt(text + " needle", "NEEDLE")
    excerpts.marked_html(SafeString("<p>" + text.replace("<", "&lt;") + "</p>"), text[-3:])


PATHS = {
    "JSON": lambda text: inputs.loads(context.blocks.as_json([text]).encode()),
    "tokens": context.count_text,
    "secrets": context.mask,
    "folding": folding.searchable,
    "excerpts": _mark,
    "truncation": _truncate,
    "Markdown": prose.to_html,
    "contexts": _build,
    "summaries": lambda text: context.summarise(_history(text), 0, 4, previous=text),
    "summary diffs": lambda text: diffs.diff(text, f"a {text[::-1]}"),
    "memory": _memory,
    "Forgot": _forgot,
    "lab": _needs,
    "probes": lambda text: keywords.score(text, "order, 48213"),
}
