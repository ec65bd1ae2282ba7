"""Sample bodies in each provider's form: a tool call, and the request that returns its result."""

PNG = "+//+"  # In base64. Its URL-safe form differs.
SCHEMA = {"type": "object", "properties": {"order_id": {"type": "string"}}}
ARGUMENTS = {"order_id": "48213"}


def chat_request(*later):
    picture = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PNG}"}}
    return {
        "model": "gpt-5",
        "max_completion_tokens": 500,
        "tools": [{"type": "function", "function": {"name": "find", "parameters": SCHEMA}}],
        "messages": [
            {"role": "developer", "content": "Be brief."},
            {"role": "user", "content": [{"type": "text", "text": "Where is it?"}, picture]},
            *later,
        ],
    }


def chat_response(**fields):
    call = {"id": "c1", "type": "function", "function": {"name": "find", "arguments": '{"order_id":"48213"}'}}
    message = {"role": "assistant", "content": "Let me look.", "refusal": None, "tool_calls": [call]}
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 1,
        "model": "gpt-5-2025-08-07",
        "service_tier": "default",
        "choices": [{"index": 0, "finish_reason": "tool_calls", "message": message}],
        "usage": {
            "prompt_tokens": 1000,
            "completion_tokens": 200,
            "total_tokens": 1200,
            "prompt_tokens_details": {"cached_tokens": 600, "audio_tokens": 0},
            "completion_tokens_details": {"reasoning_tokens": 150},
        },
        **fields,
    }


def responses_request(*later):
    picture = {"type": "input_image", "detail": "auto", "image_url": f"data:image/png;base64,{PNG}"}
    return {
        "model": "gpt-5",
        "max_output_tokens": 500,
        "instructions": "Be brief.",
        "tools": [{"type": "function", "name": "find", "parameters": SCHEMA, "strict": False}],
        "input": [
            {"role": "user", "content": [{"type": "input_text", "text": "Where is it?"}, picture]},
            *later,
        ],
    }


def responses_response(*more, **fields):
    text = {"type": "output_text", "text": "Let me look.", "annotations": []}
    return {
        "id": "resp_1",
        "object": "response",
        "model": "gpt-5-2025-08-07",
        "status": "completed",
        "error": None,
        "output": [
            {
                "type": "reasoning",
                "id": "rs_1",
                "summary": [{"type": "summary_text", "text": "Use the tool."}],
            },
            *more,
            {"type": "message", "id": "m1", "role": "assistant", "status": "completed", "content": [text]},
            {"type": "function_call", "call_id": "c1", "name": "find", "arguments": '{"order_id":"48213"}'},
        ],
        "usage": {
            "input_tokens": 1000,
            "input_tokens_details": {"cached_tokens": 600, "cache_write_tokens": 0},
            "output_tokens": 200,
            "output_tokens_details": {"reasoning_tokens": 150},
            "total_tokens": 1200,
        },
        **fields,
    }


def embeddings_response():
    return {
        "object": "list",
        "model": "text-embedding-3-small",
        "data": [{"object": "embedding", "index": 0, "embedding": [0.5, 0.25]}],
        "usage": {"prompt_tokens": 5000, "total_tokens": 5000},
    }


def gemini_request(*later):
    schema = {"type": "OBJECT", "properties": {"order_id": {"type": "STRING"}}}
    picture = {"inlineData": {"mimeType": "image/png", "data": PNG}}
    return {
        "systemInstruction": {"parts": [{"text": "Be brief."}]},
        "generationConfig": {"maxOutputTokens": 500},
        "tools": [{"functionDeclarations": [{"name": "find", "parameters": schema}]}],
        "contents": [{"role": "user", "parts": [{"text": "Where is it?"}, picture]}, *later],
    }


def gemini_response(counts=(), candidate=(), **fields):
    parts = [
        {"text": "Use the tool.", "thought": True},
        {"text": "Let me look."},
        {"functionCall": {"name": "find", "args": ARGUMENTS}, "thoughtSignature": "c2ln"},
    ]
    return {
        "responseId": "gem-1",
        "modelVersion": "gemini-3.5-flash",
        "candidates": [
            {"content": {"role": "model", "parts": parts}, "finishReason": "STOP", **dict(candidate)}
        ],
        "usageMetadata": {
            "promptTokenCount": 1000,
            "cachedContentTokenCount": 600,
            "candidatesTokenCount": 50,
            "thoughtsTokenCount": 150,
            "totalTokenCount": 1200,
            **dict(counts),
        },
        **fields,
    }


def converse_request(*later, png=PNG):
    picture = {"image": {"format": "png", "source": {"bytes": png}}}
    return {
        "modelId": "eu.anthropic.claude-sonnet-4-6",
        "inferenceConfig": {"maxTokens": 500},
        "system": [{"text": "Be brief."}, {"cachePoint": {"type": "default"}}],
        "toolConfig": {"tools": [{"toolSpec": {"name": "find", "inputSchema": {"json": SCHEMA}}}]},
        "messages": [{"role": "user", "content": [{"text": "Where is it?"}, picture]}, *later],
    }


def converse_response(**fields):
    content = [
        {"reasoningContent": {"reasoningText": {"text": "Use the tool.", "signature": "c2ln"}}},
        {"text": "Let me look."},
        {"toolUse": {"toolUseId": "c1", "name": "find", "input": ARGUMENTS}},
    ]
    return {
        "ResponseMetadata": {"RequestId": "aws-1", "HTTPStatusCode": 200},
        "output": {"message": {"role": "assistant", "content": content}},
        "stopReason": "tool_use",
        "usage": {"inputTokens": 400, "outputTokens": 200, "totalTokens": 1200, "cacheReadInputTokens": 600},
        "metrics": {"latencyMs": 812},
        **fields,
    }


def second_calls():
    """For each format: the second request of a tool loop, and the response that the first one got."""
    chat, responses, gemini, converse = (
        chat_response(),
        responses_response(),
        gemini_response(),
        converse_response(),
    )
    gemini_result = {"functionResponse": {"name": "find", "response": {"status": "Shipped"}}}
    converse_result = {"toolResult": {"toolUseId": "c1", "content": [{"json": {"status": "Shipped"}}]}}
    result = '{"status": "Shipped"}'
    return {
        "chat": (
            chat_request(
                chat["choices"][0]["message"], {"role": "tool", "tool_call_id": "c1", "content": result}
            ),
            chat,
        ),
        "responses": (
            responses_request(
                *responses["output"], {"type": "function_call_output", "call_id": "c1", "output": result}
            ),
            responses,
        ),
        "gemini": (
            gemini_request(gemini["candidates"][0]["content"], {"role": "user", "parts": [gemini_result]}),
            gemini,
        ),
        "converse": (
            converse_request(converse["output"]["message"], {"role": "user", "content": [converse_result]}),
            converse,
        ),
    }
