from django.dispatch import Signal

# Sent with `conversation_ids`, inside the transaction that repriced, amended or deleted their charges.
charges_changed = Signal()

# Sent with `conversation_ids`. A receiver answers with {id: title} for those that still exist.
titles_wanted = Signal()
