"""The host and port that `serve` listens on."""

import errno
import socket
from dataclasses import dataclass

from ctxkit.errors import Refused

EVERY_INTERFACE = {"0.0.0.0": "127.0.0.1", "::": "::1"}


@dataclass(frozen=True)
class Address:
    host: str
    port: int

    @property
    def family(self) -> socket.AddressFamily:
        return socket.AF_INET6 if ":" in self.host else socket.AF_INET

    @property
    def url(self) -> str:
        if self.host in EVERY_INTERFACE:
            return f"http://{socket.gethostname().lower()}:{self.port}"
        return f"http://[{self.host}]:{self.port}" if ":" in self.host else f"http://{self.host}:{self.port}"

    def resolve_free(self, flag: str = "--port") -> "Address":
        """Resolve the host and check that the port is free, since two Granian servers would share it."""
        try:
            with socket.create_server((self.host, self.port), family=self.family) as listener:
                return Address(*listener.getsockname()[:2])
        except (OSError, OverflowError) as error:
            if getattr(error, "errno", None) == errno.EADDRINUSE:
                raise Refused(f"Port {self.port} is already in use. Choose another with {flag}.") from None
            raise Refused(f"Cannot listen on {self.host} port {self.port}: {error}") from None

    def is_listening(self) -> bool:
        with socket.socket(self.family) as probe:
            return probe.connect_ex((EVERY_INTERFACE.get(self.host, self.host), self.port)) == 0
