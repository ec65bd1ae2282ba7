"""Folders that are slow to make, such as a migrated database. A test run makes each once, and copies it."""

import fcntl
import os
import shutil
from pathlib import Path

VARIABLE = "TEST_TEMPLATES_DIR"  # tests/settings.py sets it, and the xdist workers inherit it.


def template(name, build):
    """The folder that `build(folder)` filled. The first worker to ask builds it, while the others wait."""
    folder = Path(os.environ[VARIABLE], name)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            draft = folder.with_suffix(".draft")
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir()
            build(draft)
            draft.rename(folder)
    return folder
