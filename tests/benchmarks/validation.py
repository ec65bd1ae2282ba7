"""CPU time to validate one call as production sends it: 20 tools, a long prompt and up to 50 messages.

python -m tests.benchmarks.validation
"""

import json
import time
import timeit

from conversations.formats.records import CallIn
from tests.support.claude import message

SCHEMA = {"type": "object", "properties": {f"field_{n}": {"type": "string"} for n in range(8)}}


def call(messages):
    turn = [
        {"role": "user", "content": "Where is my order? " * 10},
        {"role": "assistant", "content": [{"type": "tool_use", "id": "t", "name": "find", "input": {}}]},
        {
            "role": "user",
            "content": [{"type": "tool_result", "tool_use_id": "t", "content": "Shipped. " * 60}],
        },
        {"role": "assistant", "content": [{"type": "text", "text": "It ships today. " * 30}]},
    ]
    request = {
        "model": "claude-sonnet-4-6",
        "max_tokens": 1024,
        "system": "Answer briefly, and never guess. " * 1000,
        "tools": [
            {"name": f"t{n}", "description": "Finds it. " * 70, "input_schema": SCHEMA} for n in range(20)
        ],
        "messages": (turn * 13)[:messages],
    }
    return json.dumps({"user_id": "u", "session_id": "s", "request": request, "response": message()})


if __name__ == "__main__":
    for messages in (1, 25, 49):
        body = call(messages)
        fields = json.loads(body)
        timer = timeit.Timer(lambda fields=fields: CallIn.model_validate(fields), timer=time.process_time)
        print(f"{messages} messages, {len(body) // 1000} kB: {min(timer.repeat(7, 200)) / 200 * 1e6:.0f} µs")
