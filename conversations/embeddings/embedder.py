"""A sentence-embedding model in ONNX form."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctxkit.caches import Cache

TOKENIZER = "tokenizer.json"
WEIGHTS = "onnx/model.onnx"
MAX_TOKENS = 256
MAX_CHARACTERS = 16 * MAX_TOKENS  # Spares the tokenizer a long document that it would cut anyway.


class Embedder:
    def __init__(self, name_or_folder: str) -> None:
        # These come with the `semantic` extra.
        from huggingface_hub import snapshot_download
        from onnxruntime import InferenceSession
        from tokenizers import Tokenizer, Truncation

        folder = Path(name_or_folder)
        if not folder.is_dir():
            folder = Path(snapshot_download(name_or_folder, allow_patterns=[TOKENIZER, WEIGHTS]))
        for needed in (TOKENIZER, WEIGHTS):
            if not (folder / needed).is_file():
                raise FileNotFoundError(f"The embedding model {name_or_folder} has no {needed}.")
        self._tokenizer = Tokenizer.from_file(str(folder / TOKENIZER))
        # A compiled tokenizer may remember the words that it has split, so an erasure must drop it.
        self._compiled: Cache[str, Any] = Cache(max_bytes=1_000_000)
        self._truncation = Truncation(max_length=MAX_TOKENS)
        self._session = InferenceSession(folder / WEIGHTS)

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """One row of unit length for each text."""
        return np.array([self._embed(text) for text in texts], dtype=np.float32)

    def _embed(self, text: str) -> NDArray[np.float32]:
        tokenizer = self._compiled.get_or_set(TOKENIZER, self._tokenizer.compile)
        encoding = tokenizer.encode(text[:MAX_CHARACTERS], padding=None, truncation=self._truncation)
        known = {
            "input_ids": encoding.ids,
            "attention_mask": encoding.attention_mask,
            "token_type_ids": encoding.type_ids,
        }
        inputs = {wanted.name: np.array([known[wanted.name]]) for wanted in self._session.get_inputs()}
        vector: NDArray[np.float32] = self._session.run(None, inputs)[0][0].mean(axis=0)
        return vector / np.linalg.norm(vector)
