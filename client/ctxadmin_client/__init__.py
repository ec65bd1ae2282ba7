"""The bot's side of ctxadmin: record calls, fetch contexts and check budgets."""

from ctxadmin_client.client import Budget, Ctxadmin, CtxadminError
from ctxadmin_client.labels import conversation
from ctxadmin_client.recorder import Recorder

__all__ = ["Budget", "Ctxadmin", "CtxadminError", "Recorder", "conversation"]
