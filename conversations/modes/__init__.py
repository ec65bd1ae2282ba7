"""Giving gateway modes to an app's sessions, and measuring what they did. `ctxadmin.gateway` applies them."""
