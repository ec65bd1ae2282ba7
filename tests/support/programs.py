import os
import shutil
from pathlib import Path

import pytest


def program(name):
    """The path of a program that a test needs. Without it the test is skipped, except in CI."""
    debian = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
    path = shutil.which(name, path=os.pathsep.join([*debian, os.environ["PATH"], "/usr/sbin"]))
    if not path:
        missing(f"{name} on PATH")
    return path


def missing(what):
    stop = pytest.fail if os.environ.get("CI") else pytest.skip
    stop(f"This test needs {what}.")
