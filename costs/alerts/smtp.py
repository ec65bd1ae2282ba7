"""Hands one message to the SMTP server, and reports the outcome for each recipient.

Django's backend drops the refusals of single recipients, and `smtplib.sendmail` loses them if the message is
then refused too. So this sends the SMTP commands itself, over the connection that Django opens.
"""

import smtplib
import socket
import threading
from collections.abc import Collection
from contextlib import suppress

from django.conf import settings
from django.core.mail import EmailMessage
from django.core.mail.backends.smtp import EmailBackend
from django.core.mail.message import sanitize_address

from costs.models.delivery import Delivery, Outcome
from ctxkit.inputs import clean_text

State = Delivery.State

GOODBYE = 221
SEND_THE_TEXT = 354
CLOSING = 421
MAX_ANSWER_LENGTH = 500


class _Connection(smtplib.SMTP):
    """Gives each reply a deadline. A socket's timeout starts again with every byte that arrives."""

    awaits_confirmation = False

    def getreply(self) -> tuple[int, bytes]:
        sock, is_late = self.sock, threading.Event()
        assert sock
        seconds = settings.EMAIL_CONFIRMATION_TIMEOUT if self.awaits_confirmation else self.timeout

        def interrupt() -> None:
            is_late.set()
            with suppress(OSError):
                sock.shutdown(socket.SHUT_RDWR)

        timer = threading.Timer(seconds, interrupt)
        timer.daemon = True
        sock.settimeout(None)
        timer.start()
        try:
            code, text = super().getreply()
        finally:
            timer.cancel()
            if is_late.is_set():
                self.close()
                raise TimeoutError(f"no answer within {seconds:g} s")
        sock.settimeout(self.timeout)
        self.awaits_confirmation = code == SEND_THE_TEXT
        return code, text

    def quit(self) -> tuple[int, bytes]:
        """Its answer is not awaited: until the outcome is stored, a crash would send the mail again."""
        self.putcmd("quit")
        self.close()
        return GOODBYE, b""


class _TlsConnection(_Connection, smtplib.SMTP_SSL):
    pass


class _Backend(EmailBackend):
    @property
    def connection_class(self) -> type[_Connection]:
        return _TlsConnection if self.use_ssl else _Connection


def send(message: EmailMessage) -> dict[str, Outcome]:
    backend = _Backend()
    try:
        backend.open()
        assert isinstance(backend.connection, _Connection)
        backend.connection.ehlo_or_helo_if_needed()
    except (OSError, UnicodeError) as error:
        return dict.fromkeys(message.to, _not_connected(error)._replace(is_channel_down=True))
    else:
        return _transfer(backend.connection, message)
    finally:
        with suppress(OSError):
            backend.close()


def _not_connected(error: OSError | UnicodeError) -> Outcome:
    match error:
        case smtplib.SMTPAuthenticationError():
            return _refusal("refused the login in EMAIL_URL", error.smtp_code, error.smtp_error)
        case smtplib.SMTPResponseException():
            return _refusal("refused the connection", error.smtp_code, error.smtp_error)
        case smtplib.SMTPServerDisconnected():
            return _interrupted(error)
        case smtplib.SMTPException():
            return Outcome(State.FAILED, f"The mail server does not offer what EMAIL_URL asks for: {error}")
        case UnicodeError():
            return Outcome(State.FAILED, "EMAIL_URL has a host name that is not valid, or a non-ASCII login.")
    return _interrupted(error)


def _transfer(connection: _Connection, message: EmailMessage) -> dict[str, Outcome]:
    refused: dict[str, Outcome] = {}
    try:
        others = _send_commands(connection, message, refused)
    except smtplib.SMTPDataError as error:
        others = _refusal("refused the message", error.smtp_code, error.smtp_error)
    except OSError as error:
        others = _interrupted(error)
        if connection.awaits_confirmation:
            reason = f"It may have arrived: the mail server neither confirmed nor refused it ({error})."
            others = Outcome(State.UNCONFIRMED, reason)
    return dict.fromkeys(message.to, others) | refused


def _send_commands(connection: _Connection, message: EmailMessage, refused: dict[str, Outcome]) -> Outcome:
    """Add each refused recipient to `refused`, and return the outcome for all the others."""
    text = message.message().as_bytes(linesep="\r\n")  # type: ignore[call-arg]
    code, answer = connection.mail(_encoded(message.from_email))
    if not _is_positive(code):
        return _refusal(f"refused the sender, {message.from_email} (CTXADMIN_FROM_EMAIL)", code, answer)
    for address in message.to:
        code, answer = connection.rcpt(_encoded(address))
        if code == CLOSING:
            return _refusal("closed the connection", code, answer)
        if not _is_positive(code):
            refused[address] = _refusal("refused the address", code, answer)
    if refused.keys() >= set(message.to):
        return Outcome(State.FAILED)
    code, answer = connection.data(text)
    return Outcome(State.SENT) if _is_positive(code) else _refusal("refused the message", code, answer)


def malformed(addresses: Collection[str]) -> dict[str, Outcome]:
    """The addresses that cannot be put in a message."""
    found = {}
    for address in addresses:
        try:
            _encoded(address)
        except ValueError:
            found[address] = Outcome(State.FAILED, "This is not a valid e-mail address.")
    return found


def _encoded(address: str) -> str:
    return sanitize_address(address, settings.DEFAULT_CHARSET)


def _is_positive(code: int) -> bool:
    return 200 <= code < 300


def _refusal(what: str, code: int, answer: bytes | str) -> Outcome:
    text = answer.decode(errors="replace") if isinstance(answer, bytes) else answer
    reason = f"The mail server {what}: {code} {clean_text(text)[:MAX_ANSWER_LENGTH]}"
    return Outcome(State.FAILED if code >= 500 else State.PENDING, reason)


def _interrupted(error: OSError) -> Outcome:
    return Outcome(State.PENDING, f"The mail server did not take it: {error}")
