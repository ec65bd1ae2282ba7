"""Keeps the upstream key from a bot and from the spool, should the upstream repeat it."""

# A placeholder such as "test-key" may well be part of what the model says.
SHORTEST_IN_ERROR = 8
SHORTEST_IN_REPLY = 20


class Mask:
    """Puts stars in place of a secret, in a body that comes in pieces. The length stays the same."""

    def __init__(self, secret: str, shortest: int) -> None:
        self._secret = secret.encode() if len(secret) >= shortest else b""
        self._held = b""

    def whole(self, data: bytes) -> bytes:
        return data.replace(self._secret, b"*" * len(self._secret)) if self._secret else data

    def piece(self, data: bytes, *, is_last: bool) -> bytes:
        """An ending that could be the secret's beginning waits for the next piece. No whole event has one."""
        data, self._held = self.whole(self._held + data), b""
        if self._secret and not is_last:
            at = max(len(data) - len(self._secret), -1)
            while (at := data.find(self._secret[0], at + 1)) >= 0:
                if self._secret.startswith(data[at:]):
                    data, self._held = data[:at], data[at:]
                    break
        return data
