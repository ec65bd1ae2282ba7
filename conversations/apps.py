from importlib import import_module

from django.apps import AppConfig


class ConversationsConfig(AppConfig):
    name = "conversations"

    def ready(self) -> None:
        for receivers in (
            "analysis.due",
            "arrivals.counting",
            "embeddings.vectors",
            "lab.redaction",
            "recording.editing",
            "review.erasure",
            "summaries.tasks",
            "user_memory.indexing",
        ):
            import_module(f"conversations.{receivers}")
