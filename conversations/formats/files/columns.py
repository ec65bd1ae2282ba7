"""Which column of a table holds which field. A row is one message, or a question with its answer."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ctxkit.errors import Refused

MOST_NAMED = 30

# Each field, and its other names. Where a file has several, the earliest here is the one that is read.
_OF_A_MESSAGE = {
    "role": ["sender", "speaker", "author"],
    "content": ["text", "message", "body"],
    "tool_call_id": [],
    "tool_calls": [],
    "content_blocks": [],
}
_OF_ANY_ROW = {
    "session_id": ["session"],
    "conversation_id": ["conversation", "chat_id", "thread_id", "dialogue_id", "dialog_id", "conv_id"],
    "user_id": ["user", "customer_id", "username"],
    "created_at": ["timestamp", "datetime", "sent_at", "send_time", "sent_time", "create_time", "date"],
    "time": [],
    "position": ["sequence"],
    "id": ["message_id"],
    "model": ["model_used", "model_name", "model_id"],
    "input_tokens": ["prompt_tokens", "tokens_in"],
    "output_tokens": ["completion_tokens", "tokens_out"],
    "cache_read_input_tokens": ["cache_read_tokens"],
    "cache_creation_input_tokens": ["cache_write_tokens"],
    "charge_key": ["response_id"],
    "title": [],
    "app": [],
    "system_prompt": [],
    "usage": [],
    "metadata": [],
}
_OF_A_PAIR = _OF_ANY_ROW | {"position": ["sequence", "turn"], "system_prompt": ["system", "system_message"]}

# The first of these groups that the header has a name from decides. Two names from one group are unclear.
_SIDES = {
    "question": [
        "question questions question_text prompt prompts instruction instructions query queries "
        "user_question user_prompt user_query user_message user_input user_text user_utterance "
        "human_message customer_message customer_query customer_question 问题",
        "input inputs input_text request utterance message text content",
        "human customer patient",
        "user",
        "context q",
    ],
    "answer": [
        "answer answers answer_text response responses response_text completion output outputs output_text "
        "reply assistant_message assistant_response assistant_reply bot_message bot_response bot_reply "
        "bot_answer ai_message ai_response agent_response agent_reply chatbot_response model_response "
        "model_output llm_response 回答 答案",
        "assistant bot chatbot ai gpt chatgpt claude",
        "agent doctor a",
    ],
}

FIELDS = [*_SIDES, "question_input", *_OF_A_MESSAGE, *_OF_ANY_ROW]


@dataclass
class Columns:
    header: list[str]
    indexes: dict[str, int] = field(default_factory=dict)  # By field.
    doubt: str = ""  # Why `indexes` is only a guess.

    @property
    def has_pairs(self) -> bool:
        return "question" in self.indexes or "answer" in self.indexes

    @property
    def needed(self) -> tuple[str, str]:
        return ("question", "answer") if self.has_pairs else ("role", "content")

    @property
    def is_complete(self) -> bool:
        return all(name in self.indexes for name in self.needed)

    @property
    def unread(self) -> list[str]:
        read = set(self.indexes.values())
        return [name for index, name in enumerate(self.header) if name.strip() and index not in read]

    def find(self, names: Sequence[str]) -> list[int]:
        """The columns with these names that no field has yet, in the order of the names."""
        own, taken = plain_names(self.header), set(self.indexes.values())
        wanted = plain_names(names)
        found = (index for index, name in enumerate(own) if name in wanted and index not in taken)
        return sorted(found, key=lambda index: wanted.index(own[index]))


def recognise(header: list[str], given: Mapping[str, str]) -> Columns:
    """`given` names the columns of some fields. An empty name means that the field is not read."""
    columns = Columns(header)
    for name, column in given.items():
        exact = [index for index, each in enumerate(header) if each.strip() == column.strip()]
        if column and (found := exact or columns.find([column])):
            columns.indexes[name] = found[0]
    if not columns.has_pairs:
        messages = Columns(header, dict(columns.indexes))
        _add_fields(messages, _OF_A_MESSAGE | _OF_ANY_ROW, given)
        if messages.is_complete or given.get("role"):
            return messages
    _add_sides(columns, given)
    _add_fields(columns, _OF_A_PAIR, given)
    return columns


def guess(columns: Columns, rows: Sequence[Sequence[str]]) -> None:
    """Take the columns with the most text as those that are missing."""
    missing = [name for name in ("question", "answer") if name not in columns.indexes]
    free = [index for index, name in enumerate(columns.header) if name in columns.unread]
    free.sort(key=lambda index: -sum(len(row[index].split()) for row in rows if index < len(row)))
    if "role" not in columns.indexes:
        columns.indexes |= zip(missing, sorted(free[: len(missing)]), strict=False)


def check_given(given: Mapping[str, str]) -> None:
    if unknown := given.keys() - set(FIELDS):
        raise Refused(f"There is no field {min(unknown)[:40]!r}. The fields are {', '.join(FIELDS)}.")
    chosen = {name: column for name, column in given.items() if column}
    if len(set(chosen.values())) < len(chosen):
        raise Refused("A column can hold only one field.")
    if chosen.keys() & {*_SIDES, "question_input"} and chosen.keys() & _OF_A_MESSAGE.keys():
        raise Refused("A row has either a role and content, or a question and an answer. It cannot mix them.")


def plain_names(header: Sequence[str]) -> list[str]:
    """User ID, userId and user_id are one name."""
    return [re.sub(r"[\W_]", "", name[:100]).lower() for name in header]


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - MOST_NAMED:,} more" if len(names) > MOST_NAMED else ""
    return ", ".join(repr(name.strip()[:40]) for name in names[:MOST_NAMED]) + more


def _add_fields(columns: Columns, fields: Mapping[str, list[str]], given: Mapping[str, str]) -> None:
    for name, others in fields.items():
        if name not in given and (found := columns.find([name, *others])):
            first, *rest = plain_names([columns.header[index] for index in found])
            if first in rest:
                columns.doubt = f"The header has more than one {name} column."
            columns.indexes[name] = found[0]


def _add_sides(columns: Columns, given: Mapping[str, str]) -> None:
    for side, groups in _SIDES.items():
        found = next(filter(None, (columns.find(group.split()) for group in groups)), [])
        if side not in given and found:
            columns.indexes[side] = found[0]
            if len(found) > 1:
                names = listed([columns.header[index] for index in found])
                columns.doubt = f"The {side} could be in any of {names}."
    # Instruction data sets keep what an instruction works on in a column of its own.
    asked = columns.indexes.get("question")
    is_instruction = asked is not None and plain_names(columns.header)[asked] == "instruction"
    if is_instruction and "question_input" not in given and (found := columns.find(["input", "context"])):
        columns.indexes["question_input"] = found[0]
