"""OpenAI's embeddings. Neither the input nor the vectors are kept."""

from conversations.formats.providers.values import Json, as_object, count, given

PROVIDER = "openai"


def is_request(request: Json) -> bool:
    return "input" in request and ("encoding_format" in request or "embed" in str(request.get("model")))


def is_response(response: Json) -> bool:
    match response:
        case {"object": "list"} | {"data": [{"embedding": _}, *_]}:
            return True
    # A sender may well leave out the vectors.
    return "embed" in str(response.get("model")) and "content" not in response and "usage" in response


def read_request(request: Json) -> Json:
    settings = {name: request.get(name) for name in ("model", "dimensions")}
    return {"request": given(settings), "is_embedding": True}


def read_response(response: Json) -> Json:
    usage = as_object(response.get("usage"))
    names = [
        name for name in ("prompt_tokens", "input_tokens", "total_tokens") if usage.get(name) is not None
    ]
    if not names:
        raise ValueError("the embeddings response has no usage")
    return {
        "response": {
            "id": response.get("id"),
            "model": response.get("model"),
            "usage": {"input_tokens": count(usage, names[0]), "output_tokens": 0},
        },
        "is_embedding": True,
    }
