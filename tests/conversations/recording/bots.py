"""A bot that reports its calls to `POST /calls`, and a way to read back what became of them."""

from datetime import UTC, datetime, timedelta
from itertools import cycle

from tests.support.claude import message

START = datetime(2026, 12, 1, 9, tzinfo=UTC)


def talk(*said):
    return [{"role": role, "content": content} for role, content in zip(cycle(["user", "assistant"]), said)]


def numbered(turns):
    return [text for turn in range(turns) for text in (f"Question {turn}", f"Answer {turn}")]


def call(sent, reply, *, minute=None, system="Be brief.", **fields):
    """`sent` is the contents of the request's messages, the user's first."""
    request = {"model": "claude-sonnet-4-6", "max_tokens": 100, "system": system, "messages": talk(*sent)}
    response = message(reply) if isinstance(reply, str) else message(content=reply)
    time = {} if minute is None else {"created_at": (START + timedelta(minutes=minute)).isoformat()}
    return {"user_id": "u", "session_id": "s", "request": request, "response": response, **time, **fields}


def calls_of(said, *, window=None, timed=True, **fields):
    """The calls of a bot that sends its last `window` turns."""
    return [
        call(said[first_sent(at, window) : at], said[at], minute=at if timed else None, **fields)
        for at in range(1, len(said), 2)
    ]


def first_sent(reply_at, window):
    return max(0, reply_at + 1 - 2 * window) if window else 0


class Chat:
    """The conversation that the last of these calls went to, read through the API."""

    def __init__(self, api, *calls):
        self.api = api
        self.send(*calls)

    def send(self, *calls):
        for each in calls:
            response = self.api.post("/calls", each)
            assert response.status_code == 200, response.json()
            self.id = response.json()["conversation_id"]

    def get(self, path):
        return self.api.get(f"/conversations/{self.id}/{path}").json()

    @property
    def said(self):
        contents = (each["content"] for each in self.get("messages?limit=1000")["items"])
        return [each if isinstance(each, str) else each[0].get("text", each) for each in contents]

    @property
    def exchanges(self):
        return self.get("exchanges?limit=1000")["items"]

    @property
    def dropped(self):
        return [each["dropped"] for each in self.exchanges]

    def request(self, number):
        return self.get(f"exchanges/{self.exchanges[number]['id']}/request")

    def sent(self, number):
        contents = (each["content"] for each in self.request(number)["messages"])
        return [each if isinstance(each, str) else each[0].get("text", each) for each in contents]
