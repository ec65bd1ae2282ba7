"""What each answer of a real SMTP server does to each recipient's delivery."""

import os
import socket
import threading
from contextlib import suppress
from datetime import timedelta
from runpy import run_path
from urllib.parse import quote

import pytest
from django.urls import reverse

from costs import ledger
from costs.alerts import delivery
from costs.models import Alert
from ctxadmin.settings import storage
from tests.costs.books import charge, set_budget, spend
from tests.support.smtp import Mailbox, self_signed

pytestmark = [pytest.mark.django_db, pytest.mark.usefixtures("clock")]

A, B, C = EVERYONE = ["a@example.com", "b@example.com", "c@example.com"]
LOGIN = ("ctxadmin", "p@ss/w#rd")


@pytest.fixture(autouse=True)
def budget(db, clock, settings):
    settings.ALERT_EMAILS = EVERYONE
    set_budget("1")


@pytest.fixture
def retry(clock):
    def run(times=1):
        for _ in range(times):
            clock.shift(10)
            delivery.deliver()

    return run


@pytest.fixture
def use_url(settings):
    """Configure mail from an EMAIL_URL, through the code that reads it at start."""

    def use(url):
        with pytest.MonkeyPatch.context() as patch:
            patch.setitem(os.environ, "EMAIL_URL", url)
            found = run_path(storage.__file__)
        for name in filter(lambda name: name.startswith("EMAIL_"), found):
            setattr(settings, name, found[name])

    return use


@pytest.fixture
def trusted(monkeypatch, tmp_path):
    """The path of the one certificate that is trusted."""
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "trusted.pem"))
    return tmp_path / "trusted.pem"


def url_of(mailbox, scheme="smtp", password=LOGIN[1]):
    return f"{scheme}://{LOGIN[0]}:{quote(password, safe='')}@127.0.0.1:{mailbox.port}"


def states():
    return [each.state for each in Alert.objects.earliest("pk").deliveries.order_by("address")]


def alert():
    return Alert.objects.get()


def resend(client):
    client.post(reverse("costs:resend", args=[alert().pk]))
    delivery.deliver()


@pytest.mark.parametrize("kind", ["budget", "test"])
def test_each_recipient_has_their_own_state_and_only_a_deferred_one_is_retried(
    smtp, retry, admin_client, kind
):
    smtp.answers_to_recipients = {B: "450 Greylisted", C: "550 No <b>such</b> user"}
    spend("2") if kind == "budget" else admin_client.post(reverse("costs:alerts"), {"recipients": ""})
    delivery.deliver()
    assert (alert().state, states()) == ("pending", ["sent", "pending", "failed"])
    page = admin_client.get(alert().get_absolute_url()).text
    assert "450 Greylisted" in page
    assert "550 No &lt;b&gt;such" in page

    smtp.answers_to_recipients = {}
    retry(3)
    assert (smtp.envelopes, smtp.asked_for) == ([[A], [B]], [A, B, C, B])
    assert (alert().state, states()) == ("partial", ["sent", "sent", "failed"])
    undelivered = admin_client.get(reverse("costs:alerts"), {"show": "undelivered"})
    assert "Partly sent" in undelivered.text


def test_a_digest_is_retried_for_the_deferred_recipient_alone(smtp, retry):
    ledger.record([charge("2", f"user-{number}") for number in range(23)]), delivery.deliver()
    smtp.answers_to_recipients = {B: "452 Mailbox full", C: "550 Gone"}
    retry(3)
    smtp.answers_to_recipients = {}
    retry(2)
    assert smtp.envelopes[20:] == [[A], [B]]
    assert [message["Subject"] for message in smtp.messages[20:]] == ["[ctxadmin] 3 alerts"] * 2
    assert Alert.objects.filter(state="partial").count() == 3


@pytest.mark.parametrize(
    ("recipients", "data", "expected"),
    [
        ({A: "450 Later", B: "550 No", C: "450 Later"}, "250 OK", ["pending", "failed", "pending"]),
        ({A: "550 No"}, "451 Later", ["failed", "pending", "pending"]),
        ({A: "450 Later"}, "554 Spam", ["pending", "failed", "failed"]),
        ({A: "550 No", B: "421 Closing"}, "250 OK", ["failed", "pending", "pending"]),
    ],
)
def test_one_refusal_does_not_hide_another(smtp, recipients, data, expected):
    smtp.answers_to_recipients, smtp.answer = recipients, data
    spend("2"), delivery.deliver()
    assert (states(), smtp.messages) == (expected, [])


@pytest.mark.parametrize(("answer", "state"), [("553 Not yours", "failed"), ("451 Later", "pending")])
def test_a_refused_sender_is_named(smtp, answer, state):
    smtp.answer_to_sender = answer
    spend("2"), delivery.deliver()
    assert (alert().state, "CTXADMIN_FROM_EMAIL" in alert().error) == (state, True)
    assert alert().error.endswith(answer)


def test_a_malformed_address_fails_alone(smtp, settings):
    settings.ALERT_EMAILS = [A, "b@@example.com", "c\n@example.com"]
    spend("2"), delivery.deliver()
    assert (states(), smtp.envelopes) == (["sent", "failed", "failed"], [[A]])


def test_a_recipient_who_is_deferred_for_long_is_tried_less_often_and_never_dropped(smtp, retry, clock):
    smtp.answers_to_recipients = {B: "452 Mailbox full"}
    spend("2"), delivery.deliver()
    alert().deliveries.filter(address=B).update(attempts=100)
    retry(4)
    assert smtp.asked_for.count(B) == 2
    smtp.answers_to_recipients = {}
    clock.shift(timedelta(minutes=5)), delivery.deliver()
    assert alert().state == "sent"


def test_resending_reaches_those_who_lack_the_mail_and_drops_a_corrected_address(smtp, admin_client):
    smtp.answers_to_recipients = {B: "550 No such user"}
    spend("2"), delivery.deliver()
    set_budget("1", emails=[A, C, "bee@example.com"])
    resend(admin_client)
    assert (smtp.envelopes, alert().state, alert().error) == ([[A, C], ["bee@example.com"]], "sent", "")


def test_resending_after_a_bad_address_was_removed_mails_nobody_twice(smtp, admin_client):
    smtp.answers_to_recipients = {B: "550 No such user"}
    spend("2"), delivery.deliver()
    set_budget("1", emails=[A, C])
    resend(admin_client)
    assert (smtp.envelopes, alert().state) == ([[A, C]], "sent")


def test_a_server_that_is_slow_to_confirm_gets_the_mail_once(smtp, settings, retry):
    settings.EMAIL_TIMEOUT, smtp.seconds_to_confirm = 1, 1.2
    spend("2"), delivery.deliver()
    smtp.seconds_to_confirm = 0
    retry(4)
    assert (len(smtp.messages), alert().state) == (1, "sent")


@pytest.mark.parametrize("fault", ["seconds_to_confirm", "drops_after_accepting"])
def test_a_mail_that_is_never_confirmed_is_sent_twice_at_most(smtp, settings, retry, admin_client, fault):
    settings.EMAIL_CONFIRMATION_TIMEOUT = 0.2
    setattr(smtp, fault, 600)
    spend("2"), delivery.deliver(), retry(3)
    first, second = smtp.messages
    assert first["Message-ID"] == second["Message-ID"]
    assert states() == ["unconfirmed"] * 3
    assert "may have arrived" in admin_client.get(alert().get_absolute_url()).text


@pytest.mark.parametrize("trickle", [b"", b"2"])
def test_a_server_that_never_finishes_its_greeting_is_left_at_the_deadline(use_url, settings, trickle):
    over = threading.Event()

    def serve():
        with listener.accept()[0] as client, suppress(OSError):
            while not over.wait(0.02):
                client.sendall(trickle)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        use_url(f"smtp://127.0.0.1:{listener.getsockname()[1]}")
        settings.EMAIL_TIMEOUT = 0.2
        spend("2"), delivery.deliver()
        over.set()
    assert (alert().state, "no answer within 0.2 s" in alert().error) == ("pending", True)


@pytest.mark.parametrize(("tls", "scheme"), [("starttls", "smtp+tls"), ("implicit", "smtp+ssl")])
class TestTls:
    def test_mail_is_sent_after_an_encrypted_login(self, use_url, trusted, tls, scheme):
        with Mailbox(tls, self_signed(trusted), LOGIN) as mailbox:
            use_url(url_of(mailbox, scheme))
            spend("2"), delivery.deliver()
        assert (mailbox.logins, mailbox.envelopes, alert().state) == ([True], [EVERYONE], "sent")

    @pytest.mark.parametrize("fault", ["untrusted", "other host"])
    def test_a_bad_certificate_gets_no_password_and_is_named(self, use_url, trusted, tls, scheme, fault):
        certificate = self_signed(trusted, "DNS:mail.example.com")
        if fault == "untrusted":
            certificate = self_signed(trusted.with_stem("stranger"))
        with Mailbox(tls, certificate, LOGIN) as mailbox:
            use_url(url_of(mailbox, scheme))
            spend("2"), delivery.deliver()
        assert (mailbox.logins, mailbox.messages, alert().state) == ([], [], "pending")
        assert "certificate verify failed" in alert().error


def test_a_server_without_starttls_gets_no_password(use_url):
    with Mailbox(login=LOGIN) as mailbox:
        use_url(url_of(mailbox, "smtp+tls"))
        spend("2"), delivery.deliver()
    assert (mailbox.logins, alert().state, "STARTTLS" in alert().error) == ([], "failed", True)


def test_a_refused_login_fails_once_with_its_cause_and_all_can_be_resent(use_url, retry, admin_client):
    with Mailbox(login=LOGIN) as mailbox:
        use_url(url_of(mailbox, password="wrong-secret"))
        spend("2"), spend("2", "bob"), delivery.deliver()
        tries = len(mailbox.logins)
        retry(4)
        assert len(mailbox.logins) == tries <= 2  # One for each mechanism that the server offers.
        assert [each.state for each in Alert.objects.all()] == ["failed"] * 2
        page = admin_client.get(Alert.objects.last().get_absolute_url()).text
        assert "refused the login in EMAIL_URL: 535 5.7.8" in page
        assert "wrong-secret" not in page
        assert "refused the login" in admin_client.get("/status/").text

        use_url(url_of(mailbox))
        admin_client.post(reverse("costs:resend_failed")), delivery.deliver()
    assert (len(mailbox.messages), Alert.objects.undelivered().count()) == (2, 0)


def test_a_login_that_is_refused_for_now_is_tried_again(use_url, retry):
    with Mailbox(login=("ctxadmin", "not yet")) as mailbox:
        mailbox.answer_to_bad_login = "454 4.7.0 Temporary authentication failure"
        use_url(url_of(mailbox))
        spend("2"), delivery.deliver()
        mailbox.login = LOGIN
        retry()
    assert mailbox.envelopes == [EVERYONE]


def test_a_server_that_wants_a_login_says_so(use_url):
    with Mailbox(login=LOGIN) as mailbox:
        use_url(f"smtp://127.0.0.1:{mailbox.port}")
        spend("2"), delivery.deliver()
    assert (alert().state, alert().error[-23:]) == ("failed", "Authentication required")
