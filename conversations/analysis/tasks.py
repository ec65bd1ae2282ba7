from celery import shared_task

from conversations.analysis import forgetting


@shared_task
def analyse_calls() -> None:
    forgetting.sweep()
