from conversations.admin import agents, imports, lab, policies, review, summaries, tags, transcripts  # noqa: F401
