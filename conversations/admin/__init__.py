from conversations.admin import agents, imports, lab, policies, summaries, tags, transcripts  # noqa: F401
