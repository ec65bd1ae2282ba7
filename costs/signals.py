from django.dispatch import Signal

# Sent with `conversation_ids`, inside the transaction that repriced, amended or deleted their charges.
charges_changed = Signal()
