"""Run a few processes until told to stop, and start again any that ends."""

import gc
import logging
import os
import signal
import threading
import time
from collections.abc import Callable, Mapping
from multiprocessing import Process
from typing import Self

logger = logging.getLogger(__name__)

GRACE_SECONDS = 5
RESTART_SECONDS = 2

Target = Callable[[], None]


class Supervisor:
    """A context manager. Its processes run from entry to exit, and SIGINT or SIGTERM ends `watch`."""

    def __init__(self, targets: Mapping[str, Target]) -> None:
        self.targets = targets
        self.children: dict[str, Process] = {}
        self.stopping = False

    def __enter__(self) -> Self:
        signal.signal(signal.SIGINT, self._ask_to_stop)
        signal.signal(signal.SIGTERM, self._ask_to_stop)
        gc.freeze()  # Forked children then share the imported code's memory instead of copying it.
        for name in self.targets:
            self._start(name)
        return self

    def __exit__(self, *exception: object) -> None:
        for child in self.children.values():
            child.terminate()
        deadline = time.monotonic() + GRACE_SECONDS
        for child in self.children.values():
            child.join(max(0, deadline - time.monotonic()))
            child.kill()  # A job that is cut short is run again.
            child.join()

    def watch(self, until: Callable[[], bool] = lambda: False) -> None:
        while not (self.stopping or until()):
            ended = [name for name, child in self.children.items() if not child.is_alive()]
            time.sleep(RESTART_SECONDS if ended else 0.2)
            for name in ended:
                self._restart(name)

    def _start(self, name: str) -> None:
        self.children[name] = Process(target=_run, args=[self.targets[name]], name=name)
        self.children[name].start()

    def _restart(self, name: str) -> None:
        if not self.stopping:
            logger.warning(
                "The %s process ended (%s). Starting it again.", name, self.children[name].exitcode
            )
            self._start(name)

    def _ask_to_stop(self, *signal_and_frame: object) -> None:
        self.stopping = True


def _run(target: Target) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    stop_with_parent()
    target()


def stop_with_parent() -> None:
    """End this process when its parent ends, so that no orphan keeps the port."""
    parent = os.getppid()

    def wait() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(GRACE_SECONDS)
        os.kill(os.getpid(), signal.SIGKILL)

    threading.Thread(target=wait, daemon=True).start()
