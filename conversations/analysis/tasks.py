from celery import shared_task

from conversations.analysis import forgetting
from conversations.analysis.flags import checking


@shared_task
def analyse_calls() -> None:
    forgetting.sweep()


@shared_task
def flag_conversations() -> None:
    checking.catch_up()
