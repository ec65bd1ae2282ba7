"""The Apps pages: each bot, its agents, and filing their calls again."""
