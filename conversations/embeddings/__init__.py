"""Recall by meaning. It is off until CTXADMIN_EMBEDDING_MODEL names a model."""

from conversations.embeddings.embedder import Embedder

__all__ = ["Embedder"]
