"""Bots on the Python SDK and on LangChain, which two environment variables point at the gateway."""

import sys

NAME = sys.argv[1]
LABELS = {"x-ctxadmin-user": NAME, "x-ctxadmin-session": "chat-1"}
TOOL = {
    "name": "find_order",
    "input_schema": {"type": "object", "properties": {"number": {"type": "string"}}},
}
QUESTION = {"role": "user", "content": "Where is order 48213?"}


def python_sdk():
    import anthropic

    client = anthropic.Anthropic(default_headers=LABELS)
    request = {"model": "claude-sonnet-4-6", "max_tokens": 100, "tools": [TOOL]}
    first = client.messages.create(**request, messages=[QUESTION])
    result = {"type": "tool_result", "tool_use_id": first.content[0].id, "content": "Shipped"}
    messages = [
        QUESTION,
        {"role": "assistant", "content": first.content},
        {"role": "user", "content": [result]},
    ]
    with client.beta.messages.stream(**request, messages=messages) as stream:
        return stream.get_final_text()


def langchain():
    from langchain_anthropic import ChatAnthropic
    from langchain_core.messages import ToolMessage

    model = ChatAnthropic(model="claude-sonnet-4-6", max_tokens=100, default_headers=LABELS)
    with_tools = model.bind_tools([TOOL | {"description": "Finds an order."}])
    first = with_tools.invoke([QUESTION])
    result = ToolMessage("Shipped", tool_call_id=first.tool_calls[0]["id"])
    return "".join(chunk.text for chunk in with_tools.stream([QUESTION, first, result]))


sys.stdout.write({"python_sdk": python_sdk, "langchain": langchain}[NAME]() + "\n")
