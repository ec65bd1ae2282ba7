"""The memory of an idle `serve` on an empty installation, added up over its processes.

python -m tests.benchmarks.idle [--beside CHECKOUT]
"""

import argparse
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from tests.support.server import ROOT, Installation

SETTLING_SECONDS = 40  # Every scheduled task has run by then.


def measure(checkout):
    command = (sys.executable, checkout / "manage.py")
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Installation(folder, command, from_scratch=True)) as site,
    ):
        site.serve()
        site.operator.get("/").raise_for_status()
        time.sleep(SETTLING_SECONDS)
        sizes = [each.memory_full_info() for each in site.server.processes()]
    resident, shared_once = (sum(getattr(each, name) for each in sizes) / 1e6 for name in ("rss", "pss"))
    print(f"{checkout}: {len(sizes)} processes, RSS {resident:.0f} MB, PSS {shared_once:.0f} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--beside", type=Path, help="a checkout of another version")
    for checkout in filter(None, [ROOT, parser.parse_args().beside]):
        measure(checkout)


if __name__ == "__main__":
    main()
