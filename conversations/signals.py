from django.dispatch import Signal

# Sent with `conversation`, inside the transaction that stored its new messages.
messages_added = Signal()

# Sent before an operator's edit or deletion is saved, in its transaction, so that receivers remove what they
# made of the old text. It has `conversation`, `message`, `new_text` (None for a deletion), and the ids of
# all the messages that are `deleted` with it.
message_redacted = Signal()

# Sent with `user_id`, which is empty for everyone, after the export command has written its file.
exported = Signal()

# Sent with `request` and `receipt`, a `formats.otlp.receipts.Receipt`, once an OTLP export is committed.
traces_received = Signal()

# Sent with `upload`, `actor` and `subjects`, for each part of an import that has been undone. A subject is a
# user id, with a conversation's id or None.
import_undone = Signal()
