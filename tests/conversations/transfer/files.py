"""Importing files through the command, and looking at what was stored."""

import io
import json
from dataclasses import dataclass

from django.core.management import CommandError, call_command

from conversations.models import Conversation


@dataclass
class Outcome:
    report: str
    problems: list[str]
    failed: bool


def import_path(path, *options):
    out, err = io.StringIO(), io.StringIO()
    try:
        call_command("import_conversations", path, *options, stdout=out, stderr=err)
    except CommandError:
        failed = True
    else:
        failed = False
    return Outcome(out.getvalue(), err.getvalue().replace(f"{path}: ", "").splitlines(), failed)


def jsonl(*records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def chat(*said, **fields):
    messages = [
        {"role": ("user", "assistant")[at % 2], **(each if isinstance(each, dict) else {"content": each})}
        for at, each in enumerate(said)
    ]
    return {"user_id": "u", "session_id": "s", "messages": messages, **fields}


def transcripts():
    return {
        conversation.session_id: [message.body for message in conversation.messages.current()]
        for conversation in Conversation.objects.all()
    }


def billed(text, output_tokens=10, **fields):
    usage = {"input_tokens": 100, "output_tokens": output_tokens}
    return {"content": text, "model": "claude-sonnet-4-6", "usage": usage, **fields}
