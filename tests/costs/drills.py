"""Things that go wrong between an alert and its mail, done to a real `ctxadmin serve`.

Each drill puts one user over budget, and returns at the moment that the fault ends.
"""

import json
from contextlib import contextmanager

from tests.support.server import Installation
from tests.support.smtp import Mailbox
from tests.support.waiting import wait_until

OVERSPEND = {"model": "claude-haiku-4-5", "usage": {"input_tokens": 2_000_000, "output_tokens": 0}}


@contextmanager
def mailing_site(folder):
    with Mailbox() as mailbox:
        settings = {
            "DATABASE_URL": f"sqlite:///{folder}/shared.sqlite3",
            "EMAIL_URL": f"smtp://127.0.0.1:{mailbox.port}",
            "CTXADMIN_ALERT_EMAILS": "ops@example.com",
        }
        with Installation(folder, **settings) as site:
            site.api.put("/api/v1/budgets/default", json={"daily_usd": "1"}).raise_for_status()
            yield site, mailbox


def mails_about(mailbox, drill):
    return [message for message in mailbox.messages if drill.__name__ in message["Subject"]]


def no_fault(site, mailbox):
    _overspend(site, "no_fault")


def smtp_outage(site, mailbox):
    mailbox.stop()
    _overspend(site, "smtp_outage")
    wait_until(lambda: "Mail cannot be sent" in site.server.output)
    mailbox.start()


def lost_message(site, mailbox):
    """The alert is raised by a process with a queue of its own, which no worker reads."""
    other = Installation(site.folder / "other", DATABASE_URL=site.environment["DATABASE_URL"])
    messages = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hi", **OVERSPEND}]
    (other.folder / "chat.jsonl").write_text(json.dumps({"user_id": "lost_message", "messages": messages}))
    other.run("import_conversations", "chat.jsonl")


def killed_worker(site, mailbox):
    """SIGKILL, while the worker waits for the mail server's answer."""
    mailbox.is_stalling, offers = True, mailbox.offers
    _overspend(site, "killed_worker")
    wait_until(lambda: mailbox.offers > offers)
    for child in site.server.processes()[1:]:
        child.kill()
    wait_until(lambda: "Starting it again" in site.server.output)
    mailbox.is_stalling = False


DRILLS = [no_fault, smtp_outage, lost_message, killed_worker]


def _overspend(site, user_id):
    site.api.post("/api/v1/calls", json={"user_id": user_id, "response": OVERSPEND}).raise_for_status()
