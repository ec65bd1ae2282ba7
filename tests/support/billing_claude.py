"""A `FakeClaude` that bills as the API does, with a prompt cache, and refuses a request that is not valid."""

import time
from datetime import UTC, datetime

from conversations.lab.cache import PromptCache
from tests.support import markers, validity
from tests.support.claude import Answer, FakeClaude, message, streamed

OUTPUT_TOKENS = 40


class _Always:
    """Stands in for the queue of answers."""

    def __init__(self, answer):
        self.popleft = lambda: answer


class BillingClaude(FakeClaude):
    """`objection` may give a reason to refuse a request, and `content` gives the reply's blocks."""

    def __init__(self):
        super().__init__()
        self.answers, self._caches = _Always(self._timed_answer), {}
        self.reset()

    def reset(self):
        self.requests.clear()
        self.seconds = 0
        self.objection = lambda request: None
        self.content = lambda request: [{"type": "text", "text": f"This is reply {len(self.requests)}."}]

    def _timed_answer(self, request):
        started, answer = time.perf_counter(), self._answer(request)
        self.seconds += time.perf_counter() - started
        return answer

    def _answer(self, request):
        if reason := self.objection(request) or "; ".join(validity.faults(request)):
            return Answer(
                {"type": "error", "error": {"type": "invalid_request_error", "message": reason}}, 400
            )
        cache = self._caches.setdefault(request["model"], PromptCache(request["model"]))
        usage = cache.send(*markers.measure(request), datetime.now(UTC)).usage(OUTPUT_TOKENS)
        reply = message(model=request["model"], content=self.content(request), usage=usage)
        return Answer(streamed(reply) if request.get("stream") else reply)
