from conversations.admin import lab, policies, summaries, transcripts  # noqa: F401
