import pytest
from django.contrib.admin.models import CHANGE, LogEntry

from conversations.lab import runs
from conversations.models import Conversation, Embedding, Fact, MemoryItem, Policy, Probe
from tests.support.claude import message


@pytest.fixture
def customer(api, admin_user, run_jobs):
    """Call it for a conversation that has left `secret` in every place where a customer's words can go."""

    def arrive(user_id, secret, *, turns=8, **call):
        assert api.put(f"/users/{user_id}/budget", {"daily_usd": "0.01"}).status_code == 200
        said = []
        for turn in range(turns):
            said.append({"role": "user", "content": f"My order is {secret}-{4821 + turn}. Where is it?"})
            reply = message(f"I found {secret}-4821 in step {turn}.")
            request = {
                "model": reply["model"],
                "system": f"You serve {secret}. " + "Be brief. " * 20,
                "messages": said,
            }
            body = {"user_id": user_id, "session_id": secret, "request": request, "response": reply, **call}
            pk = api.post("/calls", body).json()["conversation_id"]
            said.append({"role": "assistant", "content": reply["content"]})
        titling = request | {"system": "You write titles.", "messages": [{"role": "user", "content": secret}]}
        api.post("/calls", body | {"request": titling, "response": None, "error": "Overloaded"})
        chat = Conversation.objects.get(pk=pk)
        first = chat.messages.current()[0]
        assert api.post(f"/conversations/{pk}/summaries", {"summary": f"About {secret}."}).status_code < 300
        MemoryItem.objects.create(conversation=chat, kind="context", text=secret, message=first)
        Fact.objects.create(conversation=chat, text=secret)
        chat.fact_corrections.create(value=f"{secret}-4822", corrected_value=f"{secret}-4899")
        Probe.objects.create(conversation=chat, question="Which order?", keywords=secret)
        Embedding.objects.create(message=first, model="test", vector=secret.encode())
        forgetful = Policy(name="short", strategy="last_turns", max_turns=1)
        runs.finish(runs.create(Conversation.objects.filter(pk=pk), [forgetful], limit=1))
        LogEntry.objects.log_actions(admin_user.pk, chat.memory.all(), CHANGE)
        run_jobs()
        return chat

    return arrive
