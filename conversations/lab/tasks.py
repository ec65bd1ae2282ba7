"""The lab's background work, which a worker learns of by importing it."""

from conversations.lab.probes import ask_claude
from conversations.lab.runs import replay_batch

__all__ = ["ask_claude", "replay_batch"]
