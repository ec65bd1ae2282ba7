"""Alerts to Slack and to signed webhooks, through the real libraries, to servers on loopback."""

import logging
import re
import subprocess
import sys
from datetime import timedelta
from html import unescape

import pytest
from django.urls import reverse
from django.utils import timezone
from standardwebhooks import Webhook, WebhookVerificationError

from costs import ledger
from costs.alerts import addressing, delivery, outcomes, posting, slack
from costs.models import Alert, Delivery, Endpoint
from costs.models.endpoint import new_secret
from tests.costs.books import at_once, charge, set_budget, spend
from tests.support.chats import saved_chat
from tests.support.people import signed_in_as
from tests.support.ports import free_port
from tests.support.receiver import Receiver
from tests.support.server import ROOT
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.django_db, pytest.mark.usefixtures("clock")]
BOTH = pytest.mark.parametrize("kind", ["slack", "webhook"])


@pytest.fixture(autouse=True)
def budget(db, clock, settings):
    settings.BASE_URL = "https://ctx.example.com"
    set_budget("1")


@pytest.fixture
def channel():
    """Call it to add a channel. It returns the server behind it."""
    receivers = []

    def add(kind, **fields):
        receivers.append(receiver := Receiver().__enter__())
        fields = {"name": f"{kind} {len(receivers)}", "url": receiver.url} | fields
        receiver.endpoint = Endpoint.objects.create(channel=kind, **fields)
        return receiver

    yield add
    for receiver in receivers:
        receiver.__exit__()


def sweep():
    delivery.deliver()
    posting.post_due()


def states():
    return dict(Delivery.objects.values_list("address", "state"))


def message(post):
    [attachment] = post.json["attachments"]
    return attachment["title"], attachment["text"]


def overspend(users):
    ledger.record([charge("2", f"user-{number}") for number in users])


def test_an_alert_goes_once_to_the_mailbox_to_slack_and_to_a_webhook(channel, smtp, settings):
    settings.ALERT_EMAILS = ["ops@example.com"]
    chat, hook = channel("slack"), channel("webhook")
    spend("2")
    sweep(), sweep()
    assert (len(smtp.messages), len(chat.posts), len(hook.posts)) == (1, 1, 1)
    assert states() == {"ops@example.com": "sent", "slack 1": "sent", "webhook 2": "sent"}
    assert Alert.objects.get().state == "sent"
    title, text = message(chat.posts[0])
    assert chat.posts[0].path == "/services/T1/B1/t0ken"
    assert title == "ada has reached 100% of the daily budget: $2.00 of $1.00"
    assert text.endswith(
        "<https://ctx.example.com/costs/users/ada/?from=2026-12-22&amp;to=2026-12-22|Open in ctxadmin>"
    )


def test_a_webhook_is_signed_with_its_own_secret_and_gives_exact_figures(channel):
    hook = channel("webhook")
    spend("1.000001", "阿达")
    sweep()
    [post] = hook.posts
    event = Webhook(hook.endpoint.secret).verify(post.body, post.headers)
    assert event["type"] == "alert.user"
    expected = {
        "user_id": "阿达",
        "spent_usd": "1.000001",
        "limit_usd": "1",
        "threshold": 100,
        "period": "day",
    }
    assert event["data"].items() >= expected.items()
    with pytest.raises(WebhookVerificationError):
        Webhook(new_secret()).verify(post.body, post.headers)


@BOTH
def test_a_channel_that_fails_is_retried_alone_at_growing_intervals(channel, smtp, settings, clock, kind):
    settings.ALERT_EMAILS = ["ops@example.com"]
    failing, sound = channel(kind), channel(kind)
    failing.answers.extend([500, 429, 503])
    spend("2")
    tries = []
    for _ in range(9):
        sweep()
        tries.append(len(failing.posts))
        clock.shift(10)
    assert tries == [1, 2, 2, 3, 3, 3, 3, 4, 4]
    assert (len(sound.posts), len(smtp.messages), Alert.objects.get().state) == (1, 1, "sent")
    assert len({post.body for post in failing.posts}) == 1


def test_a_retried_webhook_keeps_its_id_is_signed_afresh_and_heeds_retry_after(channel, clock):
    hook = channel("webhook")
    hook.answers.append((429, {"Retry-After": "600"}))
    spend("2")
    for seconds in (599, 1, 0):
        sweep()
        clock.shift(seconds)
    first, second = hook.posts
    assert first.headers["webhook-id"] == second.headers["webhook-id"]
    assert int(second.headers["webhook-timestamp"]) - int(first.headers["webhook-timestamp"]) == 600
    assert Webhook(hook.endpoint.secret).verify(second.body, second.headers) == first.json


def test_a_mail_server_that_is_down_holds_up_no_channel(channel, smtp, settings):
    settings.ALERT_EMAILS = ["ops@example.com"]
    smtp.stop()
    channel("slack")
    spend("2")
    sweep()
    assert states() == {"ops@example.com": "pending", "slack 1": "sent"}


@pytest.mark.parametrize(
    ("kind", "status", "reason"),
    [
        ("slack", 404, "no such webhook"),
        ("slack", 410, "archived"),
        ("slack", 307, "not how a Slack webhook answers"),
        ("webhook", 410, "wants no more"),
        ("webhook", 307, "Redirects are not followed"),
    ],
)
def test_a_refusal_is_final_and_resending_reaches_only_those_who_lack_it(
    channel, clock, kind, status, reason
):
    refusing, sound = channel(kind), channel(kind)
    refusing.answers.append((status, {"Location": sound.url}))
    spend("2")
    sweep(), clock.shift(3600), sweep()
    alert = Alert.objects.get()
    assert (alert.state, len(refusing.posts), len(sound.posts)) == ("partial", 1, 1)
    assert reason in alert.error
    Endpoint.objects.filter(pk=sound.endpoint.pk).update(name="Renamed")
    addressing.resend(Alert.objects.all()), sweep()
    assert (Alert.objects.get().state, len(refusing.posts), len(sound.posts)) == ("sent", 2, 1)


@BOTH
def test_a_silent_server_costs_one_timeout_for_all_that_waits_for_it(channel, settings, kind):
    settings.CHANNEL_TIMEOUT_SECONDS = 0.5
    silent = channel(kind)
    silent.is_open.clear()
    overspend(range(5))
    sweep()
    wait_until(lambda: silent.posts)
    assert len(silent.posts) == 1
    waiting = silent.endpoint.deliveries.filter(state="pending", error__contains="did not answer")
    assert waiting.count() == 5


@BOTH
def test_a_channel_out_of_reach_is_given_up_at_last_and_its_token_is_never_told(channel, clock, caplog, kind):
    caplog.set_level(logging.DEBUG)
    endpoint = channel(kind, url=f"http://127.0.0.1:{free_port()}/services/T1/B1/t0ken").endpoint
    spend("2")
    sweep()
    assert endpoint.deliveries.get().state == "pending"
    endpoint.deliveries.update(attempts=outcomes.MAX_POSTS - 1)
    clock.shift(10), sweep()
    last = endpoint.deliveries.get()
    assert last.state == "failed"
    assert "could not be reached" in last.error
    assert "t0ken" not in last.error + caplog.text


def test_a_flood_is_one_digest_in_slack_and_every_event_on_a_webhook(channel, clock):
    chat, hook = channel("slack"), channel("webhook")
    overspend(range(35))
    sweep(), clock.shift(25), sweep()
    assert len({post.json["data"]["user_id"] for post in hook.posts}) == len(hook.posts) == 35
    assert len(chat.posts) == 11
    title, text = message(chat.posts[-1])
    assert (title, text.count("•"), "and 5 more" in text) == ("25 alerts", 20, True)
    assert not Alert.objects.exclude(state="sent").exists()


@BOTH
def test_sample_data_is_never_posted_even_when_resent(channel, kind):
    receiver = channel(kind)
    spend("2", is_sample=True)
    sweep(), addressing.resend(Alert.objects.all()), sweep()
    assert (Alert.objects.get().state, Delivery.objects.count(), receiver.posts) == ("unsent", 0, [])


def test_a_channel_gets_only_the_kinds_that_it_is_set_to(channel):
    hook = channel("webhook", muted_kinds=["user"])
    set_budget("1", scope="installation")
    spend("2")
    sweep()
    assert [post.json["type"] for post in hook.posts] == ["alert.installation"]


@pytest.mark.parametrize(
    "user_id",
    [
        "<!channel>",
        "<@U0123>",
        "<!subteam^S1|ops>",
        "&lt;!here&gt;",
        "@here #general",
        "<https://evil.example|Open in ctxadmin>",
        "[Open in ctxadmin](https://evil.example)",
        "x](<https://evil.example>) [y",
        "\\<https://evil.example\\>",
        "evil.example/login",
        "ada@evil.example",
        "例子.测试",
        "`a` *b* _c_ ~d~ ``` \\",
        "a>|b) (c",
        "user_1_b",
    ],
)
def test_a_users_id_reads_the_same_in_slack_but_is_no_mention_and_no_link(channel, user_id):
    chat = channel("slack")
    spend("2", user_id, conversation_id=saved_chat("Hello").pk)
    sweep()
    title, text = message(chat.posts[0])
    text, links = re.subn(r"<https://ctx\.example\.com/[^<>|\s]+\|(open|Open in ctxadmin)>", "", text)
    assert links == 2
    for part in (title, text):
        assert not re.search(r"[<>]|[@#]\w|://|\w\.[^\W\d]", part)
        assert user_id in unescape(part).translate(str.maketrans("∗ˋ⧵", "*`\\", slack.ZERO_WIDTH_SPACE))


@BOTH
def test_an_operator_adds_a_channel_and_tests_it_and_only_it(channel, smtp, kind):
    other, operator = channel(kind), signed_in_as("operator")
    with Receiver() as receiver:
        form = {"name": "On call", "channel": kind, "url": f" {receiver.url} ", "kinds": ["spike"]}
        page = operator.post(reverse("costs:new_channel"), form, follow=True).text
        endpoint = Endpoint.objects.get(name="On call")
        assert ("user" in endpoint.muted_kinds, "spike" in endpoint.muted_kinds) == (True, False)
        assert ("t0ken" in page, endpoint.secret in page) == (False, kind == "webhook")
        operator.post(endpoint.get_absolute_url(), form | {"url": "", "name": "Pager"})
        receiver.answers.append(500)
        result = operator.post(reverse("costs:test_channel", args=[endpoint.pk]))["Location"]
        sweep()
        assert Alert.objects.get().state == "failed"
        assert "answered 500" in operator.get(result).text
        operator.post(f"{result}resend/"), sweep()
    assert (states(), len(receiver.posts), other.posts, smtp.messages) == ({"Pager": "sent"}, 2, [], [])
    for role in ("finance", "viewer"):
        page = signed_in_as(role).get(reverse("costs:alerts")).text
        assert ("Pager" in page, "t0ken" in page, endpoint.secret in page) == (True, False, False)


@pytest.mark.parametrize(
    ("changes", "error"),
    [
        ({"url": "127.0.0.1/hook"}, "begins with https://"),
        ({"url": "ftp://127.0.0.1/hook"}, "begins with https://"),
        ({"url": "http://127.0.0.1:port/"}, "begins with https://"),
        ({"url": "http://127.0.0.1:99999/"}, "begins with https://"),
        ({"url": "http://[127.0.0.1/"}, "begins with https://"),
        ({"channel": "slack"}, "looks like"),
        ({"channel": "email"}, "valid choice"),
        ({"name": "webhook 1"}, "Another channel has this name"),
    ],
)
def test_a_channel_that_could_not_work_is_refused(channel, admin_client, changes, error):
    channel("webhook")
    form = {"name": "New", "channel": "webhook", "url": "http://127.0.0.1/hook"} | changes
    assert error in admin_client.post(reverse("costs:new_channel"), form).text
    assert Endpoint.objects.count() == 1


def test_removing_a_channel_gives_up_what_waits_for_it(channel, admin_client, clock):
    hook = channel("webhook")
    hook.answers.append(500)
    spend("2")
    sweep()
    admin_client.post(hook.endpoint.get_absolute_url(), {"delete": ""})
    clock.shift(3600), sweep()
    assert (len(hook.posts), Alert.objects.get().error) == (1, addressing.REMOVED)


def test_a_channel_that_keeps_failing_is_on_the_overview_until_it_works(channel, admin_client, clock):
    channel("webhook").answers.extend([500] * 3)
    spend("2")
    shown = []
    for _ in range(4):
        sweep(), clock.shift(300)
        shown.append("Alerts do not reach webhook 1" in admin_client.get("/").text)
    assert shown == [False, False, True, False]


def test_a_post_whose_worker_died_is_taken_over(channel, clock):
    hook = channel("webhook")
    spend("2")
    delivery.deliver()
    hook.endpoint.deliveries.update(state="sending", due_at=timezone.now() + timedelta(seconds=30))
    sweep()
    assert hook.posts == []
    for _ in range(2):
        clock.shift(15), sweep()
    assert len(hook.posts) == 1


@pytest.mark.django_db(transaction=True)
def test_workers_that_run_together_post_each_alert_once(channel, settings):
    settings.WORKER_THREADS = 16
    hooks = [channel("webhook") for _ in range(2)]
    overspend(range(8))
    at_once(4, lambda _: sweep())
    sweep()
    assert [len({post.body for post in hook.posts}) for hook in hooks] == [8, 8]
    assert [len(hook.posts) for hook in hooks] == [8, 8]


@pytest.mark.parametrize("role", ["finance", "viewer"])
def test_every_link_in_a_mail_opens_for_every_role(smtp, settings, role):
    settings.ALERT_EMAILS = ["ops@example.com"]
    set_budget("1", scope="installation")
    kept, deleted = saved_chat("A private word"), saved_chat("Gone")
    spend("0.5", conversation_id=kept.pk), spend("1.5", conversation_id=deleted.pk)
    deleted.delete()
    sweep()
    text = "".join(mail.get_body(["plain"]).get_content() for mail in smtp.messages)
    client = signed_in_as(role)
    pages = [client.get(path, follow=True) for path in re.findall(r"https://ctx\.example\.com(\S+)", text)]
    assert [page.status_code for page in pages] == [200] * 7
    assert any("A private word" in page.text for page in pages) == (role == "viewer")


def test_an_idle_process_loads_no_library_of_a_channel():
    script = (
        "import sys, django; django.setup(); import ctxadmin.urls, costs.tasks;"
        "print(*{'apprise', 'standardwebhooks', 'prometheus_client', 'authlib'} & sys.modules.keys())"
    )
    ran = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True, check=True)
    assert ran.stdout.strip() == ""
