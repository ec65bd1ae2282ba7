from celery import shared_task

from conversations.recording import kept_spans


@shared_task
def delete_expired_spans() -> None:
    kept_spans.delete_expired()
