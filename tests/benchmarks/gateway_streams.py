"""Many streams held open at once by one gateway process, and its memory.

python -m tests.benchmarks.gateway_streams [--streams 1000]
"""

import argparse
import asyncio
import resource
import tempfile
import time

import aiohttp
import psutil
from aiohttp import web

from tests.support.claude import message
from tests.support.gateway import MODEL, Gateway, label_headers
from tests.support.ports import free_port
from tests.support.upstream import events

PROMPT = "Answer questions about orders, parcels and refunds. " * 600  # 31 kB.
TICKS = 20  # Seconds for which all are open, with an event on each stream in each.


class Streams:
    def __init__(self, count):
        self.count, self.begun, self.intact = count, 0, 0
        self.all_open = asyncio.Event()
        self.sent = {}

    async def answer(self, request):
        await request.read()
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        start, block, delta, *end = events(message("word "))
        self.sent[request.headers["x-number"]] = b"".join([start, block, *[delta] * TICKS, *end])
        await response.write(start + block)
        await self.all_open.wait()
        for _ in range(TICKS):
            await response.write(delta)
            await asyncio.sleep(1)
        await response.write_eof(b"".join(end))
        return response

    async def call(self, session, number):
        request = {"model": MODEL, "stream": True, "system": PROMPT, "max_tokens": 100}
        request["messages"] = [{"role": "user", "content": f"Where is order {number}?"}]
        headers = {"x-number": number, **label_headers(user=number, session=number)}
        async with session.post("/v1/messages", json=request, headers=headers) as response:
            body = await response.content.readany()
            self.begun += 1
            if self.begun == self.count:
                self.all_open.set()
            body += await response.content.read()
        self.intact += body == self.sent[number]


def relay_of(gateway):
    def is_connected(process):
        ours = (each for each in process.net_connections() if each.laddr.port == gateway.gateway_port)
        return any(each.status == psutil.CONN_ESTABLISHED for each in ours)

    gateway.call()
    [relay] = filter(is_connected, gateway.server.processes())
    return relay


async def run(count, folder):
    streams, port = Streams(count), free_port()
    with Gateway(folder, f"http://127.0.0.1:{port}", roles=["gateway"]) as gateway:
        relay = relay_of(gateway)
        application = web.Application()
        application.router.add_post("/v1/messages", streams.answer)
        await (runner := web.AppRunner(application)).setup()
        await web.TCPSite(runner, "127.0.0.1", port, backlog=count).start()
        idle, started = relay.memory_info().rss, time.monotonic()
        headers, connector = {"x-api-key": gateway.gateway_key}, aiohttp.TCPConnector(limit=0)
        async with aiohttp.ClientSession(
            gateway.gateway_url, headers=headers, connector=connector
        ) as session:
            calls = asyncio.gather(*(streams.call(session, str(number)) for number in range(count)))
            await asyncio.wait(
                [calls, asyncio.create_task(streams.all_open.wait())], return_when="FIRST_COMPLETED"
            )
            print(f"{streams.begun:,} streams were open after {time.monotonic() - started:.1f} s")
            cpu = sum(relay.cpu_times()[:2])
            await asyncio.sleep(TICKS - 5)
            share = (sum(relay.cpu_times()[:2]) - cpu) / (TICKS - 5)
            print(f"Resident memory: {idle / 1e6:.0f} MB before, {relay.memory_info().rss / 1e6:.0f} MB now")
            print(f"Open files: {relay.num_fds():,}. At {count:,} events a second: {share:.0%} of a core")
            await calls
        await runner.cleanup()
        gateway.wait_until_recorded()
        [(charged,)] = gateway.rows("SELECT count(*) FROM costs_charge WHERE NOT is_partial")
        print(f"{streams.intact:,} arrived unchanged, and {charged:,} were charged in full")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=int, default=1000)
    count = parser.parse_args().streams
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2 * count + 100), hard))
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(run(count, folder))


if __name__ == "__main__":
    main()
