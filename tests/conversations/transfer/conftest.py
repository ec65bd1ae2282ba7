import pytest

from tests.conversations.transfer.files import import_path, jsonl


@pytest.fixture
def import_records(tmp_path):
    def run(*records, options=()):
        (tmp_path / "chats.jsonl").write_text(jsonl(*records))
        return import_path(tmp_path / "chats.jsonl", *options)

    return run
