"""The 0.1.0 name of `ctxkit.inputs`."""

from ctxkit.inputs import *  # noqa: F403
