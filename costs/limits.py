"""Every change to budgets. Each one raises the alerts that the spend so far now calls for."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

from django.db.models import QuerySet
from django.utils import timezone

from costs import ledger, pricing
from costs.alerts import thresholds
from costs.budgets import INSTALLATION, Budgets
from costs.models import Budget, ExcludedApp, Spender

EVERY_VALUE = "*"


def named(scope: str, spender: Spender = INSTALLATION) -> Budget:
    """An unsaved budget with no limits. A tag with no value, or with `*`, names the default of its key."""
    if spender.tag_key and spender.tag_value in ("", EVERY_VALUE):
        scope, spender = Budget.Scope.TAG_DEFAULT, spender._replace(tag_value="")
    return Budget(scope=scope, **spender._asdict())


def draft(scope: str, spender: Spender = INSTALLATION) -> Budget:
    """The stored budget, or an unsaved one. One that will replace a default starts as a copy of it."""
    new = named(scope, spender)
    if stored := _stored(new).first():
        return stored
    budget = replaced_default(new) or new
    budget.pk, budget.scope, budget.user_id, budget.tag_value = None, new.scope, new.user_id, new.tag_value
    return budget


def replaced_default(budget: Budget) -> Budget | None:
    """The default that would hold without this budget."""
    if budget.scope == Budget.Scope.TAG:
        return Budget.objects.filter(scope=Budget.Scope.TAG_DEFAULT, tag_key=budget.tag_key).first()
    return Budgets.load([]).default if budget.scope == Budget.Scope.USER else None


def fault_of_fallback(budget: Budget) -> str | None:
    """Why its fallback model could not work, if it could not."""
    if not budget.fallback_model:
        return None
    if not budget.is_blocking:
        return "A fallback model is used only by a budget that has a limit in dollars, and blocks at it."
    if (
        pricing.cost_of(budget.fallback_model, {"input_tokens": 1, "output_tokens": 1}, timezone.now())
        is None
    ):
        return f"{budget.fallback_model} has no price. Check its spelling, or add its price first."
    return None


def save(budget: Budget) -> None:
    """A new budget replaces the one that has its scope and names."""
    budget.thresholds = sorted(set(budget.thresholds))
    budget.is_sample = False  # Whoever edits a sample budget expects its mail.
    with changing(budget.spender):
        if budget.pk is None:
            budget.pk = _stored(budget).values_list("pk", flat=True).first()
        budget.save()


def remove(budget: Budget) -> None:
    with changing(budget.spender):
        _stored(budget).delete()


def exclude_apps(apps: Collection[str]) -> None:
    """These apps, and no others, count toward no budget but their own."""
    with changing():
        ExcludedApp.objects.exclude(name__in=apps).delete()
        ExcludedApp.objects.bulk_create([ExcludedApp(name=name) for name in apps], ignore_conflicts=True)


@contextmanager
def changing(spender: Spender = INSTALLATION) -> Iterator[None]:
    """A transaction that changes one spender's budget, or else what holds for everyone."""
    if spender.user_id:
        with ledger.locked(spender.user_id):
            yield
            thresholds.check_users([spender.user_id])
        return
    with ledger.locked():
        yield
        thresholds.mark_due(spender)
    thresholds.check_pending()


def _stored(budget: Budget) -> QuerySet[Budget]:
    return Budget.objects.filter(scope=budget.scope, **budget.spender._asdict())
