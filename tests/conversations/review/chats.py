"""Chats that go wrong in one way each."""

from itertools import count

from tests.conversations.recording.bots import talk

_ids = count()


def tool_use(name="lookup_order", **arguments):
    return [{"type": "tool_use", "id": f"t{next(_ids)}", "name": name, "input": arguments}]


def used(result, name="lookup_order", *, is_error=False, **arguments):
    """A tool's call and its result, as the contents of two messages."""
    call = tool_use(name, **arguments)
    answer = {"type": "tool_result", "tool_use_id": call[0]["id"], "content": result}
    return [call, [answer | ({"is_error": True} if is_error else {})]]


def failed_lookup(name="lookup_order"):
    return ["Where is my tent?", *used("No answer.", name, is_error=True), "I could not look it up."]


def post(api, said, session="s", **fields):
    body = {"user_id": "u", "session_id": session, "messages": talk(*said), **fields}
    return api.post("/conversations", body).json()["id"]


def flags(api, pk):
    items = api.get(f"/conversations/{pk}/flags?limit=1000").json()["items"]
    return sorted((each["kind"], each["subject"], each["position"]) for each in items)


def sessions_with(api, flag):
    return [each["session_id"] for each in api.get(f"/conversations?flag={flag}").json()["items"]]
