from celery import shared_task

from conversations.formats.otlp.receipts import Reason, Receipt
from conversations.recording import feedback, kept_spans
from conversations.signals import traces_received


@shared_task
def delete_expired_spans() -> None:
    kept_spans.delete_expired()


@shared_task
def attach_waiting_scores() -> None:
    if lost := feedback.attach_waiting():
        receipt = Receipt()
        receipt.apps[""].reasons[Reason.SCORE_WITHOUT_CALL] = lost
        traces_received.send(None, receipt=receipt)
