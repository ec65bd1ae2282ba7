"""Every change to budgets. Each one raises the alerts that the spend so far now calls for."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

from costs import ledger
from costs.alerts import thresholds
from costs.budgets import Budgets
from costs.models import Budget, ExcludedApp


def draft(scope: str, user_id: str = "") -> Budget:
    """The stored budget, or an unsaved one. A user's new budget starts as a copy of the default."""
    budget = Budget.objects.filter(scope=scope, user_id=user_id).first()
    if budget is None:
        budget = (Budgets.load([]).default if user_id else None) or Budget()
        budget.pk, budget.scope, budget.user_id = None, scope, user_id
    return budget


def save(budget: Budget) -> None:
    """A new budget replaces the one that has its scope and user."""
    budget.thresholds = sorted(set(budget.thresholds))
    budget.is_sample = False  # Whoever edits a sample budget expects its mail.
    with changing(budget.user_id):
        if budget.pk is None:
            same = Budget.objects.filter(scope=budget.scope, user_id=budget.user_id)
            budget.pk = same.values_list("pk", flat=True).first()
        budget.save()


def remove(budget: Budget) -> None:
    with changing(budget.user_id):
        Budget.objects.filter(scope=budget.scope, user_id=budget.user_id).delete()


def exclude_apps(apps: Collection[str]) -> None:
    """These apps, and no others, count toward no budget."""
    with changing():
        ExcludedApp.objects.exclude(name__in=apps).delete()
        ExcludedApp.objects.bulk_create([ExcludedApp(name=name) for name in apps], ignore_conflicts=True)


@contextmanager
def changing(user_id: str = "") -> Iterator[None]:
    """A transaction that changes one user's budget, or else what holds for everyone."""
    if user_id:
        with ledger.locked(user_id):
            yield
            thresholds.check_users([user_id])
        return
    with ledger.locked():
        yield
        thresholds.mark_all_due()
    thresholds.check_pending()
