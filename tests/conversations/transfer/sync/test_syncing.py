import psycopg
import pytest
from django.core.management import CommandError, call_command
from django.urls import reverse

from conversations import search
from conversations.models import Conversation, Message, Summary, SyncSource
from conversations.transfer import tasks
from conversations.transfer.sync import database, passes
from costs.models import Charge
from ctxkit.errors import Refused
from ctxkit.models import Job
from tests.conversations.transfer.sync.conftest import NOON, Application
from tests.support.ports import free_port
from tests.support.server import Installation
from tests.support.waiting import wait_until

pytestmark = pytest.mark.services


def said(chat):
    return [message.body for message in Message.objects.filter(conversation=chat).current()]


def test_rows_keep_their_ids_and_a_pair_of_counts_is_one_call(application):
    chat = application.start(title="Order", system_prompt="Be brief.", metadata='{"plan": "pro"}')
    ids = application.turn(chat) + application.turn(chat, "More", second=5)
    summary = application.insert(
        "conversation_summaries", conversation_id=chat, summary="A greeting.", covers_up_to_message_id=ids[1]
    )

    assert "1 new, 0 grown, 0 unchanged. Messages added: 4." in application.sync("--app", "shop")

    stored = Conversation.objects.get(pk=chat)
    assert (stored.title, stored.system_prompt, stored.metadata) == ("Order", "Be brief.", {"plan": "pro"})
    assert (stored.app, stored.cost_nanos, stored.created_at) == ("shop", 12_000_000, NOON)
    assert [message.pk for message in stored.messages.current()] == ids
    assert list(Charge.objects.values_list("input_tokens", "output_tokens")) == [(1000, 200)] * 2
    assert (Summary.objects.get().pk, Summary.objects.get().covers) == (summary, 2)


def test_reading_everything_again_adds_nothing(application):
    chat = application.start()
    application.turn(chat)
    application.insert("conversation_summaries", conversation_id=chat, summary="A greeting.")
    application.sync()

    assert "0 new, 0 grown, 1 unchanged" in application.sync("--all")
    assert [model.objects.count() for model in (Message, Charge, Summary)] == [2, 1, 1]


def test_only_conversations_with_a_row_written_since_the_mark_are_read(application):
    quiet, busy = application.start(), application.start()
    application.turn(quiet)
    mark = int(application.execute("SELECT pg_current_xact_id()::text").fetchone()[0])
    application.turn(busy)

    with database.connect(application.url) as theirs:
        assert theirs.changed(mark, None, 10) == [busy]
        assert theirs.changed(mark + 2**32, None, 10) == [busy]  # After the 32-bit counter has wrapped.


def test_a_row_that_commits_late_is_found_and_put_in_its_place(application):
    chat = application.start()
    application.turn(chat, "First", "1")
    with psycopg.connect(application.url) as slow:
        Application(application.url, slow).turn(chat, "Second", "2", second=10)
        application.turn(chat, "Third", "3", second=20)
        application.sync()
        application.sync()
        assert said(chat) == ["First", "1", "Third", "3"]

    application.sync()

    assert said(chat) == ["First", "1", "Second", "2", "Third", "3"]
    assert Conversation.objects.get().cost_nanos == 18_000_000


def test_a_sync_that_is_cut_short_goes_on_where_it_stopped(application, monkeypatch):
    monkeypatch.setattr(passes, "BATCH", 2)
    monkeypatch.setattr(passes, "IDS_AT_ONCE", 2)
    chats = sorted(application.start() for _ in range(5))
    with database.connect(application.url) as theirs:
        assert next(passes.Sync(theirs).run()) == 2
    application.turn(chats[0])

    assert SyncSource.objects.get().pass_after == chats[1]
    assert "3 new, 1 grown" in application.sync()
    assert said(chats[0]) == ["Hello", "Noted."]


def test_a_database_restored_from_a_dump_is_read_from_the_start(application):
    application.sync()
    SyncSource.objects.update(read_below=10**9)
    application.start()

    assert "1 new" in application.sync()


def test_rows_with_one_time_keep_their_order_when_an_update_moves_them(application):
    chat, pair = application.start(), application.start()
    ids = [
        application.say(chat, role, text)
        for role, text in zip(["user", "assistant"] * 2, "abcd", strict=True)
    ]
    application.say(pair, "assistant", "Reply")
    application.say(pair, "user", "Question")
    application.sync()
    application.execute("UPDATE messages SET input_tokens = 5 WHERE id = %s", [ids[0]])
    application.sync()

    assert (said(chat), said(pair)) == (list("abcd"), ["Question", "Reply"])


def test_a_reply_and_its_counts_that_are_filled_in_later_are_followed(application):
    chat = application.start()
    application.say(chat, "user", "Hello")
    application.say(chat, "assistant", "")
    application.sync()
    assert not Charge.objects.exists()

    application.execute("UPDATE messages SET content = 'In Leeds.', output_tokens = 200 WHERE role <> 'user'")
    application.sync()
    application.execute("UPDATE messages SET input_tokens = 1000 WHERE role = 'user'")
    application.sync()

    assert said(chat) == ["Hello", "In Leeds."]
    assert Charge.objects.get().cost_nanos == Conversation.objects.get().cost_nanos == 6_000_000
    assert search.messages_with(Conversation.objects.get(), "leeds").exists()


def test_a_renamed_archived_and_claimed_conversation_stays_one(application):
    chat = application.start(user_id="guest-1")
    application.turn(chat)
    application.sync()
    application.execute("UPDATE conversations SET title = 'Order', is_archived = true, user_id = 'u'")
    application.sync()

    assert list(Conversation.objects.values_list("title", "is_archived")) == [("Order", True)]
    assert Charge.objects.count() == 1


def test_a_summary_that_is_rewritten_becomes_a_new_version(application):
    application.insert("conversation_summaries", conversation_id=application.start(), summary="One.")
    application.sync()
    application.execute("UPDATE conversation_summaries SET summary = 'Two.'")
    application.sync()
    application.sync("--all")

    assert [each.summary for each in Summary.objects.newest_first()] == ["Two.", "One."]


def test_blocks_system_rows_and_tables_with_few_columns_are_read(application):
    chat = application.start()
    application.say(chat, "system", "Be brief.")
    application.say(chat, "user", "Look", 1, content_blocks='[{"type": "text", "text": "Look!"}]')
    application.execute("DROP TABLE conversation_summaries")
    application.execute(
        "ALTER TABLE messages DROP metadata, DROP model_used, ALTER created_at TYPE timestamp"
    )
    application.sync()

    assert said(chat) == [[{"type": "text", "text": "Look!"}]]
    assert (Conversation.objects.get().system_prompt, Message.objects.get().created_at.hour) == (
        "Be brief.",
        12,
    )


def test_a_bad_conversation_is_reported_costs_only_itself_and_is_tried_again(application, capsys):
    good, bad = application.start(), application.start()
    application.say(bad, "narrator", "Once upon a time")

    for _ in range(2):
        with pytest.raises(CommandError):
            application.sync()
        assert f"Conversation {bad}: messages.0.role" in capsys.readouterr().err
    assert Conversation.objects.get().pk == good

    application.execute("UPDATE messages SET role = 'user'")
    application.sync()
    assert (said(bad), SyncSource.objects.get().problems) == (["Once upon a time"], {})


def test_the_connection_cannot_write(application):
    with pytest.raises(Refused, match="read-only"), database.connect(application.url) as theirs:
        theirs._query("DELETE FROM messages RETURNING id")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("DROP TABLE messages", "no table messages"),
        ("ALTER TABLE messages RENAME content TO body", "messages has no column content"),
        ("ALTER TABLE messages ALTER id TYPE text", "messages.id must be a uuid, not text"),
        ("ALTER TABLE messages RENAME TO m; CREATE VIEW messages AS TABLE m", "messages is a view"),
        ("ALTER TABLE messages ADD superseded boolean, ADD digest bigint", "a ctxadmin database"),
    ],
)
def test_another_schema_is_refused_with_its_cause(application, change, cause):
    application.execute(change)

    with pytest.raises(Refused, match=cause):
        application.sync()


@pytest.mark.parametrize(
    "url", ["mysql://u:hunter2@127.0.0.1/db", "postgresql+asyncpg://u:hunter2@127.0.0.1:{}/db"]
)
def test_an_error_never_repeats_the_password(url):
    with pytest.raises(Refused, match=r"not a PostgreSQL URL|refused") as error:
        call_command("sync_database", url.format(free_port()))
    assert "hunter2" not in str(error.value)


def test_the_schedule_syncs_only_when_a_url_is_set_and_keeps_few_jobs(application, settings, run_jobs):
    application.start()
    tasks.sync_database()
    assert not Job.objects.exists()

    settings.SYNC_DATABASE_URL, settings.SYNC_APP = application.url, "shop"
    for _ in range(4):
        tasks.sync_database()
        run_jobs()

    assert Conversation.objects.get().app == "shop"
    assert [job.state for job in Job.objects.all()] == ["done", "done"]


def test_a_running_installation_syncs_by_itself(application, tmp_path):
    chat = application.start()
    application.turn(chat)

    with Installation(tmp_path, CTXADMIN_SYNC_DATABASE_URL=application.url) as site:
        wait_until(lambda: site.api.get(f"/api/v1/conversations/{chat}").is_success, 120, "the sync")

        assert float(site.api.get("/api/v1/spend").json()["total_usd"]) == 0.006


def test_the_connect_page_says_what_the_last_sync_refused_or_why_it_failed(
    application, settings, run_jobs, admin_client
):
    def page_after_a_sync():
        tasks.sync_database()
        run_jobs()
        return admin_client.get(reverse("connect:index")).text

    settings.SYNC_DATABASE_URL = application.url
    application.say(application.start(), "narrator", "Once upon a time")
    application.execute("ALTER TABLE messages RENAME TO lines")
    assert "The last database sync failed. The database has no table messages." in page_after_a_sync()

    application.execute("ALTER TABLE lines RENAME TO messages")
    page = page_after_a_sync()
    assert "sync failed" not in page
    assert "messages.0.role" in page
