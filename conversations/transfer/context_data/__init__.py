"""The part of an export that shapes contexts: the policy, summaries, memory, facts, pins and probes."""

from conversations.transfer.context_data.exporting import PARTS, export
from conversations.transfer.context_data.restoring import restore
from conversations.transfer.context_data.schemas import ContextData

__all__ = ["PARTS", "ContextData", "export", "restore"]
