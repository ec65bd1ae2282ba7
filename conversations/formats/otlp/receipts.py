"""What became of the spans in one export. Its counts and names hold no content, and may be stored."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import islice

MAX_NAMES = 40
MAX_NAME_LENGTH = 80


class Reason(StrEnum):
    # The call was recorded, and lacks something.
    NO_USER = "no_user"
    NO_SESSION = "no_session"
    NO_MESSAGES = "no_messages"
    CUT_CONTENT = "cut_content"
    # Nothing was recorded.
    NO_TOKEN_COUNTS = "no_token_counts"
    UNKNOWN_CONVENTION = "unknown_convention"
    UNREADABLE = "unreadable"
    SCORE_WITHOUT_CALL = "score_without_call"


@dataclass
class AppReceipt:
    spans: int = 0
    """All that arrived, log records included."""
    calls: int = 0
    """The calls that these were the first to report. Several spans may report one call."""
    ordinary: int = 0
    """HTTP, database, tool and wrapper spans, and other log records. They are no cause for a warning."""
    reasons: Counter[Reason] = field(default_factory=Counter)
    resolved: Counter[Reason] = field(default_factory=Counter)
    """Calls that an earlier receipt counted in `reasons`, and that this export has completed."""
    attributes: dict[Reason, set[str]] = field(default_factory=dict)
    """The names of some attributes on the spans that were counted in `reasons`."""

    def note(self, reason: Reason, names: Iterable[str] = ()) -> None:
        self.reasons[reason] += 1
        known = self.attributes.setdefault(reason, set())
        new = (name[:MAX_NAME_LENGTH] for name in names if name not in known)
        known.update(islice(new, MAX_NAMES - len(known)))


@dataclass
class Receipt:
    apps: defaultdict[str, AppReceipt] = field(default_factory=lambda: defaultdict(AppReceipt))
    rejected: list[str] = field(default_factory=list)
    """A sentence for the sender on each span that was rejected. It may quote a value, so do not store it."""
    warnings: list[str] = field(default_factory=list)
    """The same, on spans that were accepted."""
    charge_id: int | None = None
    """Of one of its calls, if any was charged."""
