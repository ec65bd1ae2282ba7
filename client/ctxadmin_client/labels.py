"""Whose a call is, and the block that says so."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

Tags = Mapping[str, object] | Iterable[str]

UNKNOWN_USER = "unknown"


@dataclass(frozen=True)
class Labels:
    user_id: str | None = None
    session_id: str | None = None
    app: str | None = None
    agent: str | None = None
    tags: Mapping[str, object] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        user_id: object = None,
        session_id: object = None,
        app: str | None = None,
        agent: str | None = None,
        tags: Tags | None = None,
    ) -> "Labels":
        return cls(_text(user_id), _text(session_id), app, agent, _as_mapping(tags or {}))

    def within(self, outer: "Labels") -> "Labels":
        """These labels, with the outer ones for what they leave out. A user's session is never another's."""
        same_user = self.user_id is None
        return Labels(
            user_id=outer.user_id if same_user else self.user_id,
            session_id=outer.session_id if same_user and self.session_id is None else self.session_id,
            app=self.app or (outer.app if same_user or outer.user_id is None else None),
            agent=self.agent or outer.agent,
            tags={**outer.tags, **self.tags},
        )


_current: ContextVar[Labels | None] = ContextVar("ctxadmin_labels", default=None)


def current() -> Labels:
    return _current.get() or Labels()


@contextmanager
def conversation(
    user_id: object = None,
    session_id: object = None,
    *,
    app: str | None = None,
    agent: str | None = None,
    tags: Tags | None = None,
) -> Iterator[None]:
    """Label the calls that start inside this block, in this thread or task.

    Blocks nest. An inner one adds to the tags, and keeps the user and the session unless it names a user.
    """
    outer = current()
    _current.set(Labels.of(user_id, session_id, app, agent, tags).within(outer))
    try:
        yield
    finally:
        # Not `reset`, which raises when a web framework resumes a generator in another context.
        _current.set(outer)


def _text(value: object) -> str | None:
    return None if value is None else str(value)


def _as_mapping(tags: Tags) -> dict[str, object]:
    if isinstance(tags, Mapping):
        return dict(tags)
    parts = (str(tag).partition(":") for tag in (tags.split(",") if isinstance(tags, str) else tags))
    return {key.strip(): value.strip() if colon else True for key, colon, value in parts}
