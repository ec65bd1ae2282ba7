from conversations.admin import imports, lab, policies, summaries, tags, transcripts  # noqa: F401
