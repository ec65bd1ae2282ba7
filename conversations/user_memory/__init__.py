"""Memory across conversations: what one user's conversations in one app know of each other."""
