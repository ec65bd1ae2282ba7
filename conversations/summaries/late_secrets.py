"""A later message may show that a word which a summary or a memory item holds is a secret."""

from conversations.context import known_secrets
from conversations.models import Conversation, Summary
from conversations.sources import history_of


def mask_stored(conversation: Conversation) -> None:
    """What operators wrote stays as it is."""
    with history_of(conversation) as history:
        secrets = known_secrets(history)
    if not secrets:
        return
    items = conversation.memory.filter(edited_by="")
    summaries = conversation.summaries.exclude(source=Summary.Source.OPERATOR).filter(operator_sentences=[])
    for rows, column in ((items, "text"), (summaries, "summary")):
        for pk, text in rows.values_list("pk", column):
            if secrets.is_in(text):
                rows.filter(pk=pk, **{column: text}).update(**{column: secrets.mask(text)})
