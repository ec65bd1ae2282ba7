from django.dispatch import Signal

# Sent with `conversation`, inside the transaction that stored its new messages.
messages_added = Signal()

# Sent with `conversation`, `message` and `new_text` (None for a deletion), in the transaction in which an
# operator edits or deletes it, before it changes. A receiver removes what it made of the old text.
message_redacted = Signal()

# Sent with `user_id`, which is empty for everyone, after the export command has written its file.
exported = Signal()

# Sent with `receipt`, a `formats.otlp.receipts.Receipt`, once an export of spans or logs is committed.
traces_received = Signal()
