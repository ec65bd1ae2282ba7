"""Changing an app's gateway mode, and rolling a change back."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db import transaction
from django.db.models import Count, Q
from django.utils import timezone

from conversations.models import App, LabRun, Policy, Rollout
from conversations.models.rollout import ALL_SESSIONS, Mode, Treatment
from ctxkit.errors import Refused

FIRST_SHARE = 10  # Percent.
MOST_APPS = 50
NEEDS_CONTENT = "The policy mode builds requests from stored messages, so the app cannot keep usage only."


def change(app: str, treatment: Treatment, share: int = ALL_SESSIONS, *, author: str) -> Rollout:
    """Give the treatment to a share of sessions. The others keep what was last given to all."""
    if treatment.mode != Mode.POLICY:
        treatment = Treatment(treatment.mode)
    with _locked(app) as current:
        if (treatment, share) == (current.treatment, current.share):
            return current
        rest = current.rest if current.is_trial or treatment == current.treatment else current.treatment
        if treatment == rest:
            if share < ALL_SESSIONS:
                raise Refused(
                    f"The other sessions get {rest} too, so there would be nothing to compare.", status=409
                )
            rest = Treatment()
        return _replace(current, treatment, share, rest, author)


def start_trial(app: str, policy: Policy, author: str) -> Rollout:
    current = Rollout.of(app)
    if current.mode == Mode.POLICY and (current.policy or Policy.objects.default()) == policy:
        raise Refused(f"This app has that policy already: its mode is {current}.", status=409)
    return change(app, Treatment(Mode.POLICY, policy), FIRST_SHARE, author=author)


def apps_in(run: LabRun) -> list[str]:
    """The apps that could try a run's advice, the one with the most of its conversations first."""
    barred = App.objects.filter(usage_only=True).values("name")
    named = run.replays.exclude(conversation__app="").exclude(conversation__app__in=barred)
    counted = named.values_list("conversation__app").annotate(count=Count("pk"))
    return [app for app, _ in counted.order_by("-count", "conversation__app")[:MOST_APPS]]


def apps_using(policy: Policy) -> list[str]:
    using = Q(policy=policy) | Q(rest_policy=policy, share__lt=ALL_SESSIONS)
    return list(Rollout.objects.current().filter(using).order_by("app").values_list("app", flat=True))


def roll_back(app: str, rollout_id: int, *, author: str) -> Rollout:
    """Give all sessions what they had before that rollout. A second click must not go back further."""
    with _locked(app) as current:
        if current.pk != rollout_id or not current.can_roll_back:
            raise Refused("The mode has been changed since, so nothing was rolled back.", status=409)
        return _replace(current, current.rest, ALL_SESSIONS, Treatment(), author)


def check_content(rollout: Rollout) -> None:
    """Refuse the policy mode for an app that keeps usage only. Call it before either change commits."""
    in_use = {rollout.mode, rollout.rest_mode} if rollout.is_trial else {rollout.mode}
    if Mode.POLICY in in_use and App.named(rollout.app).usage_only:
        raise Refused(NEEDS_CONTENT, status=409)


@contextmanager
def _locked(app: str) -> Iterator[Rollout]:
    with transaction.atomic():
        App.objects.select_for_update().get_or_create(name=app)
        yield Rollout.of(app)


def _replace(current: Rollout, treatment: Treatment, share: int, rest: Treatment, author: str) -> Rollout:
    trial = f"{treatment} for {share}% of sessions, and {rest} for the rest"
    rollout = Rollout(
        app=current.app,
        mode=treatment.mode,
        policy=treatment.policy,
        share=share,
        rest_mode=rest.mode,
        rest_policy=rest.policy,
        description=trial if share < ALL_SESSIONS else f"{treatment} for all sessions",
        author=author,
        started_at=timezone.now(),
    )
    check_content(rollout)
    Rollout.objects.filter(pk=current.pk).update(ended_at=rollout.started_at)
    rollout.save()
    return rollout
