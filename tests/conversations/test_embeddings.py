"""Recall by meaning, with the real model. It is downloaded from Hugging Face once."""

import os
import sys
from importlib.util import find_spec

import pytest

from conversations.embeddings import Embedder
from conversations.embeddings.embedder import TOKENIZER, WEIGHTS
from conversations.models import Embedding
from ctxadmin.checks import semantic_extra
from ctxkit.models import Job
from tests.support.chats import order_talk, saved_chat

MODEL = "Xenova/all-MiniLM-L6-v2"
PUPPY = "We adopted a beagle puppy yesterday."


@pytest.fixture
def semantic(settings):
    if not find_spec("onnxruntime") and not os.environ.get("CI"):
        pytest.skip("This test needs the `semantic` extra.")
    settings.EMBEDDING_MODEL = MODEL


@pytest.fixture
def chat(db):
    return saved_chat(PUPPY, "Lovely.", *order_talk(30))


@pytest.fixture
def recall(api, chat):
    def fates():
        body = {"strategy": "recall", "token_budget": 400, "message": "Which dog breed?"}
        return api.post(f"/conversations/{chat.pk}/context", body).json()["fates"]

    return fates


def test_recall_is_lexical_until_the_embeddings_are_stored(semantic, recall, run_jobs):
    assert recall()[0] == "dropped"
    run_jobs()
    assert recall()[0] == "recalled"
    assert (Embedding.objects.count(), Job.objects.count()) == (62, 1)


def test_new_and_edited_messages_are_embedded(semantic, api, chat, recall, run_jobs):
    recall()
    run_jobs()
    first = chat.messages.get(position=0)
    before = bytes(first.embedding.vector)
    first.content = "The invoice is late."
    first.save()
    api.post(f"/conversations/{chat.pk}/messages", {"messages": [{"role": "user", "content": "你好"}]})
    run_jobs()

    assert Embedding.objects.count() == 63
    assert bytes(Embedding.objects.get(message=first).vector) != before


def test_a_model_in_a_folder_takes_over_from_another(semantic, settings, recall, run_jobs):
    from huggingface_hub import snapshot_download

    recall()
    run_jobs()
    settings.EMBEDDING_MODEL = folder = snapshot_download(MODEL, allow_patterns=[TOKENIZER, WEIGHTS])
    assert recall()[0] == "dropped"
    run_jobs()
    assert recall()[0] == "recalled"
    assert set(Embedding.objects.values_list("model", flat=True)) == {folder}


def test_any_text_has_an_embedding_of_unit_length(semantic):
    vectors = Embedder(MODEL).embed(["", "订单", "word " * 100_000])
    assert list((vectors**2).sum(axis=1)) == pytest.approx([1, 1, 1], abs=1e-4)


def test_a_folder_without_a_model_fails_the_job_and_not_the_bot(
    semantic, settings, tmp_path, recall, run_jobs
):
    settings.EMBEDDING_MODEL = str(tmp_path)
    recall()
    run_jobs()
    assert f"{tmp_path} has no tokenizer.json" in Job.objects.get().error
    assert "recalled" in recall()


def test_nothing_is_embedded_by_default(recall):
    assert "recalled" in recall()
    assert not Job.objects.exists()


def test_a_model_without_the_extra_stops_the_start(settings, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert semantic_extra() == []
    settings.EMBEDDING_MODEL = MODEL
    assert "`semantic` extra" in semantic_extra()[0].hint
