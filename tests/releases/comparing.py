def differences(now, then, path=""):
    """Each place where today's answer is not the release's. A later version may add fields to an answer."""
    if path.endswith(("/request", "/content")) or "/requests/" in path:
        pairs = None  # What a bot sent, or is to send, gains none.
    elif isinstance(then, dict) and isinstance(now, dict):
        pairs = {name: (now.get(name, "(missing)"), value) for name, value in then.items()}
    elif isinstance(then, list) and isinstance(now, list) and len(now) == len(then):
        pairs = dict(enumerate(zip(now, then, strict=True)))
    else:
        pairs = None
    if pairs is None:
        return [] if now == then else [f"{path} was {then!r} and is {now!r}"]
    return [found for name, pair in pairs.items() for found in differences(*pair, f"{path}/{name}")]
