"""How long after a fault has ended an alert's mail arrives.

python -m tests.benchmarks.alerts
"""

import tempfile
import time

from tests.costs.drills import DRILLS, mailing_site, mails_about
from tests.support.waiting import wait_until


def main():
    print("| Fault | Seconds |\n|---|--:|")
    with tempfile.TemporaryDirectory() as folder, mailing_site(folder) as (site, mailbox):
        for drill in DRILLS:
            drill(site, mailbox)
            recovered = time.monotonic()
            wait_until(lambda drill=drill: mails_about(mailbox, drill), 180, drill.__name__)
            print(f"| {drill.__name__.replace('_', ' ')} | {time.monotonic() - recovered:.1f} |", flush=True)


if __name__ == "__main__":
    main()
