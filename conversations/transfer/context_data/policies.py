"""Giving an imported conversation its policy. No policy that is here already is ever changed."""

from collections.abc import Iterator
from itertools import count

from conversations.context import STRATEGIES
from conversations.models import Conversation, Policy
from conversations.recording import journal
from conversations.transfer.context_data.schemas import ContextData, PolicyIn


def restore(conversation: Conversation, data: ContextData, *, is_new: bool) -> Iterator[str]:
    """Yields a warning where the conversation does not get the policy under its own name."""
    given = data.policy_settings
    if given is None:
        yield from _restore_by_name(conversation, data.policy)
    elif given.strategy not in STRATEGIES:
        yield f"The policy “{given.name}” was left out: there is no strategy {given.strategy!r} here."
    elif data.policy or (is_new and not given.matches(Policy.objects.default())):
        policy = _find_or_create(given)
        if policy.name != given.name:
            yield f"The policy “{given.name}” has other settings here. The file's is “{policy}”."
        yield from _assign(conversation, policy)


def _restore_by_name(conversation: Conversation, name: str) -> Iterator[str]:
    if not name:
        return
    Policy.objects.default()  # It may be the one named, and is made on first use.
    if policy := Policy.objects.filter(name=name).first():
        yield from _assign(conversation, policy)
    else:
        yield f"There is no policy “{name}”, and the file lacks its settings. Add it, and import again."


def _find_or_create(given: PolicyIn) -> Policy:
    Policy.objects.default()  # So that an imported policy cannot take its name first.
    suffixes = ("" if n == 0 else " (imported)" if n == 1 else f" (imported {n})" for n in count())
    policies = (_named(given.name[: 100 - len(suffix)] + suffix, given) for suffix in suffixes)
    return next(filter(given.matches, policies))


def _named(name: str, given: PolicyIn) -> Policy:
    policy, is_new = Policy.objects.get_or_create(name=name, defaults=given.model_dump(exclude={"name"}))
    if is_new:
        journal.note_created(policy=policy)
    return policy


def _assign(conversation: Conversation, policy: Policy) -> Iterator[str]:
    if conversation.policy_id is None:
        conversation.policy = policy
        Conversation.objects.filter(pk=conversation.pk).update(policy=policy)
        journal.note_policy(conversation)
    elif conversation.policy_id != policy.pk:
        yield f"The conversation keeps its policy “{conversation.policy}”. The file's is “{policy}”."
