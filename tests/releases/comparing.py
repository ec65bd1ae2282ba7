import re

# Since 0.1.0, a memory item that an operator corrected goes out in every context, under its own heading.
CORRECTED_CONTEXT = re.compile(r"^0\.1\.0/.*/window/contexts/\w+$")
CORRECTION = "preferences: Prefers letters."
RECORD_HEADINGS = re.compile(
    r"</?conversation_record>|From earlier in this|Memory:|Corrected by an operator:"
)


def differences(now, then, path):
    """Each place where today's answer is not the release's. `path` begins with its version."""
    if CORRECTED_CONTEXT.search(path):
        assert list(_values(now["request"])).count(CORRECTION) == 1, path
        now, then = _without_correction(now), _without_correction(then)
    if path.endswith(("/request", "/content")) or "/requests/" in path:
        pairs = None  # What a bot sent, or is to send, gains none.
    elif isinstance(then, dict) and isinstance(now, dict):  # A later version may add fields.
        pairs = {name: (now.get(name, "(missing)"), value) for name, value in then.items()}
    elif isinstance(then, list) and isinstance(now, list) and len(now) == len(then):
        pairs = dict(enumerate(zip(now, then, strict=True)))
    else:
        pairs = None
    if pairs is None:
        return [] if now == then else [f"{path} was {then!r} and is {now!r}"]
    return [found for name, pair in pairs.items() for found in differences(*pair, f"{path}/{name}")]


def _without_correction(context):
    kept = [each for each in _values(context["request"]) if each != CORRECTION]
    return {**context, "tokens": None, "request": [each for each in kept if not RECORD_HEADINGS.match(each)]}


def _values(part):
    """All that a request says, in order and by line, whichever blocks and messages hold it."""
    if isinstance(part, dict):
        if part.get("type") == "thinking":  # The correction changes what comes before it, so it is stripped.
            return
        part = [value for name, value in part.items() if name not in ("role", "type", "cache_control")]
    if isinstance(part, list):
        for item in part:
            yield from _values(item)
    else:
        yield from filter(None, str(part).splitlines())
