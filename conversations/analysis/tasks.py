from celery import shared_task
from django.conf import settings

from conversations.analysis import due, forgetting, profiling
from conversations.analysis.flags import checking
from conversations.models import CallProfile
from ctxkit import jobs


@shared_task
def analyse_calls() -> None:
    forgetting.sweep()


@shared_task
def flag_conversations() -> None:
    checking.catch_up()


@shared_task
def check_for_due_profiles() -> None:
    if due.calls().exists() or CallProfile.objects.filter(exchange=None).exists():
        jobs.send_after_commit(profile_calls.name, queue=jobs.SLOW)


@shared_task
def profile_calls() -> None:
    """It takes half of the time between sweeps at most, so that a backlog leaves room for recording."""
    profiling.catch_up(seconds=settings.SWEEP_SECONDS / 2)
