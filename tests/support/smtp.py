import asyncio
import email
import email.policy

from aiosmtpd.controller import Controller

from tests.support.ports import free_port


class Mailbox:
    """An SMTP server on loopback that keeps what it accepts, and can be stopped and started again."""

    def __init__(self):
        self.port = free_port()
        self.messages = []
        self.answer = "250 OK"
        self.is_stalling = False
        self.offers = 0
        self._controller = None

    async def handle_DATA(self, server, session, envelope):
        self.offers += 1
        while self.is_stalling:  # Cancelled if the sender hangs up.
            await asyncio.sleep(0.02)
        if not self.answer.startswith("250"):
            return self.answer
        self.messages.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return self.answer

    def start(self):
        self._controller = Controller(self, hostname="127.0.0.1", port=self.port, server_hostname="localhost")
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
