from django.dispatch import Signal

# Sent with `charge_ids` and their `conversation_ids`, in the transaction that changed or deleted the charges.
charges_changed = Signal()
