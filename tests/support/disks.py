import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest


@contextmanager
def small_disk(megabytes):
    """A folder that is a file system of its own. The test is skipped where one cannot be mounted."""
    with tempfile.TemporaryDirectory(prefix="ctxadmin-disk-") as folder:
        mount = ["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "tmpfs", folder]
        if subprocess.run(mount, capture_output=True).returncode:
            pytest.skip("This test needs the right to mount a tmpfs.")
        try:
            yield Path(folder)
        finally:
            subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def filled(disk):
    """Leave no room on a `small_disk` until the block ends."""
    assert disk.is_mount()
    with tempfile.TemporaryFile(dir=disk, buffering=0) as filler:
        with suppress(OSError):
            while True:
                filler.write(bytes(2**20))
        yield
