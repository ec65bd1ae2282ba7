from conversations.admin import imports, lab, policies, summaries, transcripts  # noqa: F401
