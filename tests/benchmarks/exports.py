"""Peak memory and CPU time of reading a zipped ChatGPT export of each size. Nothing is stored.

python -m tests.benchmarks.exports [--megabytes 20 200]
"""

import argparse
import json
import os
import subprocess
import sys
import zipfile
from itertools import count
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

READ = """
import sys
from conversations.formats import files
with open(sys.argv[1], "rb") as file:
    found = sum(isinstance(each, files.Found) for each in files.read(file, "", files.Options()))
assert found == int(sys.argv[2])
"""


def conversation(number, random):
    nodes = {
        str(at): {
            "parent": str(at - 1),
            "message": {
                "author": {"role": ("user", "assistant")[at % 2]},
                "content": {"content_type": "text", "parts": [random.randbytes(500).hex()]},
            },
        }
        for at in range(20)
    }
    return json.dumps({"id": f"sample-{number}", "mapping": nodes, "current_node": "19"}).encode()


def write(path, megabytes):
    """All on one line, as ChatGPT writes it. Returns the number of conversations."""
    random, size = Random(1), 0
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("conversations.json", "w", force_zip64=True) as file,
    ):
        for number in count():
            if size >= megabytes * 1e6:
                break
            size += file.write((b"," if number else b"[") + conversation(number, random))
        file.write(b"]")
    return number


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, nargs="+", default=[20, 200])
    for megabytes in parser.parse_args().megabytes:
        with TemporaryDirectory() as folder:
            written = write(path := Path(folder, "export.zip"), megabytes)
            process = subprocess.Popen([sys.executable, "-c", READ, path, str(written)])
            _, status, usage = os.wait4(process.pid, 0)
        assert status == 0
        peak = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
        seconds = usage.ru_utime + usage.ru_stime
        print(f"{megabytes:5} MB, {written:7,} conversations: {peak:4.0f} MB {seconds:6.1f} CPU-s")


if __name__ == "__main__":
    main()
