from celery import shared_task

from conversations.recording import feedback, kept_spans


@shared_task
def delete_expired_spans() -> None:
    kept_spans.delete_expired()


@shared_task
def attach_waiting_scores() -> None:
    feedback.attach_waiting()
