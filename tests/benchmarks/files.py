"""Peak memory and CPU time of import and export, on a file of chats and on many copies of it.

python -m tests.benchmarks.files chats.jsonl [--copies 10] [--postgresql]
"""

import argparse
import csv
import json
import os
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.postgres import scratch_database
from tests.support.server import Installation


def copies_of(path, count):
    for copy in range(count):
        with path.open("rb") as file:
            for number, line in enumerate(file):
                yield {**json.loads(line), "session_id": f"{copy}-{number}"}


def write_jsonl(file, records):
    file.writelines(json.dumps(record) + "\n" for record in records)


def write_json(file, records):
    for number, record in enumerate(records):
        file.write(("," if number else "[") + json.dumps(record, indent=1))
    file.write("]")


def write_csv(file, records):
    table = csv.writer(file)
    table.writerow(["user_id", "session_id", "role", "content", "tool_call_id", "tool_calls"])
    for record in records:
        for message in record["messages"]:
            said = [message.get(name) for name in ("role", "content", "tool_call_id")]
            table.writerow(
                [record["user_id"], record["session_id"], *said, json.dumps(message.get("tool_calls"))]
            )


def measure(label, site, *arguments):
    process = subprocess.Popen([*site.command, *arguments], env=site.environment, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, label
    peak = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    print(f"{label:40} {peak:6.0f} MB {usage.ru_utime + usage.ru_stime:7.1f} CPU-s", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chats", type=Path)
    parser.add_argument("--copies", type=int, default=10)
    parser.add_argument("--postgresql", action="store_true", help="on a server that it starts")
    options = parser.parse_args()
    for count in (1, options.copies):
        for suffix, write in [("jsonl", write_jsonl), ("json", write_json), ("csv", write_csv)]:
            database = scratch_database() if options.postgresql else nullcontext("")
            with TemporaryDirectory() as folder, database as url:
                site, path = Installation(folder, DATABASE_URL=url), Path(folder, f"chats.{suffix}")
                site.run("migrate")
                with path.open("w", encoding="utf-8", newline="") as file:
                    write(file, copies_of(options.chats, count))
                label = f"{count} x {suffix}, {path.stat().st_size / 1e6:.1f} MB:"
                measure(f"{label} import", site, "import_conversations", path)
                if suffix == "jsonl":
                    measure(f"{label} import again", site, "import_conversations", path)
                    measure(f"{label} export", site, "export_conversations", path)


if __name__ == "__main__":
    main()
