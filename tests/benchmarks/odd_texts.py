"""How the time of each path grows with the size of an odd text, and how long it keeps other threads waiting.

python -m tests.benchmarks.odd_texts [--size 10000] [--path tokens] [--text tabs]
python -m tests.benchmarks.odd_texts --stalls --size 40000000 --path secrets
"""

import argparse
import gc
import os
import threading
import time

import django

STEP = 4
TOO_QUICK_TO_TELL = 0.02


def cpu_seconds(path, text):
    started = time.thread_time()
    path(text)
    return time.thread_time() - started


def longest_stall(path, text):
    """The most CPU time that the path took while another thread could not run."""
    worker = threading.Thread(target=path, args=[text])
    longest, before = 0, time.process_time()
    worker.start()
    while True:
        is_last, now = not worker.is_alive(), time.process_time()
        longest, before = max(longest, now - before), now
        if is_last:
            return longest
        time.sleep(0.01)


def growth(path, texts, size):
    rows = []
    for name, make in texts.items():
        small, large = (cpu_seconds(path, make(each)) for each in (size, STEP * size))
        rows.append((large / max(small, TOO_QUICK_TO_TELL / STEP), large, name))
    (factor, _, steepest), (_, seconds, slowest) = max(rows), max(rows, key=lambda row: row[1])
    steep = "".join(
        f"\n    {name}: × {each:.0f}, {large:.2f} s" for each, large, name in rows if each > 2 * STEP
    )
    return f"steepest × {factor:.1f} ({steepest}), slowest {seconds:.2f} s ({slowest}){steep}"


def stalls(path, texts, size):
    """`size` is in bytes of UTF-8, as a request's limit is."""
    rows = []
    for name, make in texts.items():
        sample = make(1000)
        rows.append((longest_stall(path, make(size * len(sample) // len(sample.encode()))), name))
    return ", ".join(f"{seconds:.2f} s ({name})" for seconds, name in sorted(rows, reverse=True)[:4])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=10_000)
    parser.add_argument("--stalls", action="store_true")
    parser.add_argument("--path", action="append")
    parser.add_argument("--text", action="append")
    options = parser.parse_args()
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    from tests.support.odd_texts import PATHS, TEXTS

    texts = {name: TEXTS[name] for name in options.text or TEXTS}
    print(
        "Longest stalls"
        if options.stalls
        else f"CPU time from {options.size:,} to {STEP} times as many characters"
    )
    for name in options.path or PATHS:
        PATHS[name]("Load the tokenizer.")
        gc.freeze()
        print(
            f"{name}: {(stalls if options.stalls else growth)(PATHS[name], texts, options.size)}", flush=True
        )


if __name__ == "__main__":
    main()
