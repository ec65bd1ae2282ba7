"""What the gateway adds to a call, beside LiteLLM's proxy.

python -m tests.benchmarks.gateway LOAD_SCRIPT [--litellm PROGRAM] [--rounds 3] [--postgres] [--only observe]
"""

import argparse
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil

from ctxadmin.operations.address import Address
from tests.support.gateway import MODEL, UPSTREAM_KEY, Gateway
from tests.support.ports import free_port
from tests.support.postgres import scratch_database
from tests.support.waiting import wait_until

LITELLM_KEY = "sk-benchmark"
OFFLINE = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_TELEMETRY": "False",
}
# The load script wants the same reply on both paths, and its upstream answers by the number of messages.
# So the policy builds each request, with room for the whole chat.
ROOMY_POLICY = "policy = Policy.objects.default(); policy.token_budget = 50_000; policy.save()"
SETUPS = {
    "observe": {},
    "cache": {"/apps/bot": {"gateway_mode": "cache"}},
    "policy": {"/apps/bot": {"gateway_mode": "policy"}},
    "budget": {"/budgets/default": {"daily_usd": "1000", "block": True}},
}


@contextmanager
def listening(command, port, **environment):
    process = subprocess.Popen(
        command,
        env=os.environ | environment,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        wait_until(Address("127.0.0.1", port).is_listening, 300, str(command))
        yield process
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def megabytes(processes):
    """Proportional set size, which counts shared pages once."""
    return sum(process.memory_full_info().pss for process in processes) / 1e6


def measure(options, url, direct, key, pid):
    arguments = [url, "--direct", direct, "--key", key, "--pid", pid, "--chats", options.chats]
    command = [sys.executable, options.script, "measure", *map(str, arguments)]
    figures = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    root = psutil.Process(pid)
    return figures | {"megabytes": round(megabytes([root, *root.children(recursive=True)]))}


def ours(options, name, direct, folder):
    with ExitStack() as stack:
        database = {"DATABASE_URL": stack.enter_context(scratch_database())} if options.postgres else {}
        gateway = stack.enter_context(Gateway(folder, direct, roles=(), **database))
        gateway.run("shell", "-c", ROOMY_POLICY)
        for path, body in SETUPS[name].items():
            gateway.api.put(f"/api/v1{path}", json=body).raise_for_status()
        key, pid = gateway.gateway_key, gateway.server.process.pid
        wait_until(lambda: len(gateway.rows("SELECT name FROM ctxadmin_heartbeat")) == 3, 120, "the workers")
        figures = measure(options, gateway.gateway_url, direct, key, pid)
        [(charged, filed)] = gateway.rows(
            "SELECT count(*), count(conversation_id) FROM costs_charge WHERE purpose = 'chat'"
        )
        assert charged == filed == figures["calls"], "The CPU time must cover the recording of every call."
        [(built,)] = gateway.rows(
            "SELECT count(*) FROM conversations_exchange WHERE gateway_outcome = 'built'"
        )
        return figures | {"built_by_policy": built}


def litellm(options, direct, folder):
    model = {"model": f"anthropic/{MODEL}", "api_base": direct, "api_key": UPSTREAM_KEY}
    config = {
        "model_list": [{"model_name": MODEL, "litellm_params": model}],
        "general_settings": {"master_key": LITELLM_KEY},
    }
    (path := folder / "config.yaml").write_text(json.dumps(config))
    port = free_port()
    command = [options.litellm, "--config", path, "--host", "127.0.0.1", "--port", str(port)]
    with listening(command, port, **OFFLINE) as process:
        return measure(options, f"http://127.0.0.1:{port}", direct, LITELLM_KEY, process.pid)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("script", type=Path)
    parser.add_argument("--litellm", type=Path, help="The `litellm` program, in an environment of its own.")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--chats", type=int, default=8)
    parser.add_argument("--postgres", action="store_true")
    parser.add_argument("--only", nargs="+", choices=SETUPS, default=list(SETUPS))
    options = parser.parse_args()
    port, runs = free_port(), defaultdict(list)
    direct = f"http://127.0.0.1:{port}"
    with listening([sys.executable, options.script, "upstream", str(port)], port):
        for name in [*(["litellm"] if options.litellm else []), *options.only] * options.rounds:
            with tempfile.TemporaryDirectory() as folder:
                if name == "litellm":
                    runs[name].append(litellm(options, direct, Path(folder)))
                else:
                    runs[name].append(ours(options, name, direct, Path(folder)))
            print(name, runs[name][-1], f"load {os.getloadavg()[0]:.1f}", flush=True)
    print("Medians:")
    for name, figures in runs.items():
        print(name, {figure: statistics.median(each[figure] for each in figures) for figure in figures[0]})


if __name__ == "__main__":
    main()
