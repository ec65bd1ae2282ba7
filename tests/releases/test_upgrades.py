"""A release's database and its backup open whole in today's code, on SQLite and on PostgreSQL."""

import subprocess
import tarfile
from contextlib import ExitStack, closing
from decimal import Decimal

import pytest

from tests.fixtures import answers, sample
from tests.fixtures.releases import RELEASES
from tests.fixtures.traffic import CUSTOMER, DAYS
from tests.releases.comparing import differences
from tests.support.claude import FakeClaude
from tests.support.postgres import scratch_database
from tests.support.programs import program
from tests.support.server import Installation
from tests.support.smtp import Mailbox
from tests.support.waiting import wait_until

pytestmark = pytest.mark.services

CASES = [(release, database) for release in RELEASES for database in ("SQLite", "PostgreSQL")]


@pytest.fixture(scope="module", params=CASES, ids=lambda case: "{}-{}".format(*case))
def new_site(request, tmp_path_factory):
    """Call it for an installation with no tables yet, its own mail server and its own Claude."""
    release, database = request.param

    def new_site():
        claude, mailbox = stack.enter_context(FakeClaude()), stack.enter_context(Mailbox())
        url = stack.enter_context(scratch_database()) if database == "PostgreSQL" else ""
        site = Installation(
            tmp_path_factory.mktemp("site"), DATABASE_URL=url, **sample.settings(claude, mailbox)
        )
        site.release, site.mailbox, site.key = release, mailbox, release.notes["keys"]["full"]
        return stack.enter_context(closing(site))

    with ExitStack() as stack:
        yield new_site


@pytest.fixture(scope="module")
def site(new_site):
    """The release's data folder and database, as it left them. `first_answers` come before any worker ran."""
    site = new_site()
    with tarfile.open(site.release.folder / "data.tar.gz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)  # From Python 3.11.4.
        archive.extractall(site.folder)
    if url := site.environment["DATABASE_URL"]:
        psql = [program("psql"), "--quiet", "--set=ON_ERROR_STOP=1", url]
        subprocess.run(psql, input=site.release.read("postgresql.sql.gz"), capture_output=True, check=True)
        (site.data_dir / "ctxadmin.sqlite3").unlink()
    site.serve("--role", "web")
    [(site.last_job,)] = site.rows("SELECT max(id) FROM ctxkit_job")
    site.first_answers = answers.of_site(site)
    site.serve("--role", "worker", "--role", "beat")
    yield site
    for server in site.servers:
        assert "Traceback" not in server.output, server.output


def get(site, path, **query):
    return site.api.get(f"/api/v1{path}", params=query).raise_for_status().json()


def path_of(site, session_id):
    return f"/conversations/{get(site, '/conversations', session_id=session_id)['items'][0]['id']}"


def assert_same_answers(now, release):
    then = release.notes["answers"]
    assert differences(now, then, str(release)) == []
    assert now["charges"].keys() == then["charges"].keys()


def test_its_database_gives_the_same_answers(site):
    assert_same_answers(site.first_answers, site.release)


def test_its_backup_gives_the_same_answers(new_site):
    with closing(new_site()) as site:
        site.run("restore", site.release.folder / "backup.gz")
        site.serve("--role", "web")
        assert_same_answers(answers.of_site(site), site.release)


def test_what_only_pages_show_is_still_there(site):
    chat = path_of(site, "window")
    shown = {
        "/policies/": "Sample: two turns",
        "/costs/prices/": "sample-own",
        "/costs/alerts/": "sample-mailed",
        "/costs/budgets/": CUSTOMER,
        "/keys/": "sample-bot",
        "/lab/runs/1/": "Advice",
        "/privacy/?user=sample-erased": "erased them on",
        f"{chat}/": "已发货",
        f"{chat}/context/": "really sent",
        f"{chat}/summary/": "A refund of $40 is promised.",
        f"{chat}/probes/": "Which order was it?",
        f"{path_of(site, 'regenerating')}/": "Teal.",
        **site.release.notes.get("shown", {}),
    }
    assert [path for path, text in shown.items() if text not in site.operator.get(path).text] == []


def test_its_recorded_calls_are_analysed(site):
    [(recorded,)] = site.rows("SELECT count(*) FROM conversations_exchange WHERE held_count > 0")
    answer = get(site, "/prompts")
    assert answer["complete"]
    assert sum(each["calls"] + each["failed_calls"] for each in answer["items"]) >= recorded > 0


@pytest.mark.parametrize(("key", "statuses"), [("record", [200, 403]), ("revoked", [401, 401])])
def test_its_keys_may_do_what_they_could(site, key, statuses):
    with closing(site.client(Authorization=f"Bearer {site.release.notes['keys'][key]}")) as api:
        assert [api.get(f"/api/v1{path}").status_code for path in ("/users/u/budget", "/spend")] == statuses


def test_what_it_recorded_is_a_repeat_when_sent_again_and_each_conversation_continues(site):
    def counts():
        """Of messages, failed calls and recorded calls, by conversation."""
        chats = [
            each for each in get(site, "/conversations")["items"] if each["user_id"] != "sample-uploaded"
        ]
        return {
            chat["id"]: (chat["message_count"], chat["failed_calls"], len(exchanges(chat["id"])))
            for chat in chats
        }

    def exchanges(pk):
        return get(site, f"/conversations/{pk}/exchanges")["items"]

    expected, charges = counts(), get(site, "/spend", **DAYS)["calls"]
    for path, body in site.release.notes["sent"]:
        answer = site.api.post(path, json=body).raise_for_status().json()
        assert path != "/api/v1/calls" or answer["duplicate"], body
    assert (counts(), get(site, "/spend", **DAYS)["calls"]) == (expected, charges)

    for call in site.release.notes["next_calls"]:
        answer = site.api.post("/api/v1/calls", json=call).raise_for_status().json()
        pk = answer["conversation_id"]
        assert not answer["duplicate"]
        messages, failed, calls = expected[pk]
        expected[pk] = messages + 2, failed, calls + 1
        sent = get(site, f"/conversations/{pk}/exchanges/{exchanges(pk)[-1]['id']}/request")
        assert sent["messages"][-1] == call["request"]["messages"][-1]
        assert len(sent["messages"]) == len(call["request"]["messages"])
    assert counts() == expected


def test_its_pending_jobs_finish(site):
    summarised, probed = path_of(site, "summarising"), path_of(site, "window")

    def page(path):
        return site.operator.get(path).text

    outcomes = {
        "the summary that a worker died in": lambda: get(site, f"{summarised}/summaries")["items"],
        "the uploaded file": lambda: get(site, "/conversations", q="Un café")["items"],
        "the repricing": lambda: get(site, "/spend", user_id="sample-batch")["unpriced_calls"] == 1,
        "the lab run": lambda: "Advice" in page("/lab/runs/2/"),
        "the probes": lambda: "Noted." in page(f"{probed}/probes/"),
        "every job": lambda: job_states(site) == {"done"},
    }
    for what, has_happened in outcomes.items():
        wait_until(has_happened, what=what)
    assert Decimal(get(site, "/spend", user_id="sample-batch")["total_usd"]) == 2 * Decimal("0.0092")


def job_states(site):
    """Of the release's jobs. One of them may queue another for later."""
    return {state for (state,) in site.rows(f"SELECT state FROM ctxkit_job WHERE id <= {site.last_job}")}


def test_its_pending_alerts_are_mailed_once_and_the_sent_one_is_not(site):
    wait_until(lambda: not site.rows("SELECT 1 FROM costs_alert WHERE state != 'sent'"), what="the alerts")
    subjects = [mail["Subject"] for mail in site.mailbox.messages]
    mailed = {"sample-mailed": 0, "sample-half-mailed": 1, "sample-unmailed": 1}
    assert {user: sum(user in subject for subject in subjects) for user in mailed} == mailed


def test_the_messages_that_it_left_in_the_queue_are_understood(site):
    with tarfile.open(site.release.folder / "data.tar.gz") as archive:
        left = [site.folder / name for name in archive.getnames() if name.endswith(".msg")]
    assert left
    wait_until(lambda: not any(path.exists() for path in left), what="the queue to drain")
    assert "unregistered task" not in site.server.output
