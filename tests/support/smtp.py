import asyncio
import email
import email.policy
import ssl
import subprocess

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from tests.support.ports import free_port
from tests.support.programs import program


def self_signed(path, name="IP:127.0.0.1"):
    """Write a key and its certificate to one file."""
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout -"
    names = ["-subj", f"/CN={path.stem}", "-addext", f"subjectAltName={name}"]
    command = [program("openssl"), *request.split(), *names]
    path.write_bytes(subprocess.run(command, check=True, capture_output=True).stdout)
    return path


class Mailbox:
    """An SMTP server on loopback that keeps what it accepts, and can be stopped and started again.

    `tls` is "starttls" or "implicit", with a `certificate` from `self_signed`. With a `login`, a pair of
    user name and password, it takes no mail without one.
    """

    def __init__(self, tls=None, certificate=None, login=None):
        self.port = free_port()
        self.messages = []
        self.envelopes = []  # The accepted recipients of each message.
        self.answer = "250 OK"
        self.answer_to_sender = None
        self.answers_to_recipients = {}
        self.answer_to_bad_login = "535 5.7.8 Authentication credentials invalid"
        self.is_stalling = False
        self.drops_after_accepting = False
        self.seconds_to_confirm = 0
        self.offers = 0
        self.asked_for = []
        self.login = login
        self.logins = []  # Whether each attempt was encrypted.
        self._tls, self._certificate = tls, certificate
        self._controller = None

    async def handle_MAIL(self, server, session, envelope, address, options):
        if self.login and not session.authenticated:
            return "530 5.7.0 Authentication required"
        if self.answer_to_sender:
            return self.answer_to_sender
        envelope.mail_from = address
        return "250 OK"

    async def handle_RCPT(self, server, session, envelope, address, options):
        self.asked_for.append(address)
        if address in self.answers_to_recipients:
            return self.answers_to_recipients[address]
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.offers += 1
        while self.is_stalling:  # Cancelled if the sender hangs up.
            await asyncio.sleep(0.02)
        if not self.answer.startswith("250"):
            return self.answer
        self.messages.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        self.envelopes.append(envelope.rcpt_tos)
        if self.drops_after_accepting:
            server.transport.close()
        await asyncio.sleep(self.seconds_to_confirm)
        return self.answer

    def _authenticate(self, server, session, envelope, mechanism, given):
        self.logins.append(server.transport.get_extra_info("ssl_object") is not None)
        if (given.login.decode(), given.password.decode()) == self.login:
            return AuthResult(success=True)
        return AuthResult(success=False, handled=False, message=self.answer_to_bad_login)

    def start(self):
        options = {"authenticator": self._authenticate, "auth_require_tls": False} if self.login else {}
        if self._tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(self._certificate)
            starttls = {"tls_context": context, "require_starttls": True}
            options |= starttls if self._tls == "starttls" else {"ssl_context": context}
        self._controller = Controller(
            self, hostname="127.0.0.1", port=self.port, server_hostname="localhost", **options
        )
        self._controller.start()

    def stop(self):
        if self._controller:
            self._controller.stop()
            self._controller = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.stop()
