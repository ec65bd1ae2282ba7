from django.dispatch import Signal

# Sent with `conversation`, inside the transaction that stored its new messages.
messages_added = Signal()

# Sent with `user_id`, which is empty for everyone, after the export command has written its file.
exported = Signal()
