"""Server processes on loopback, and an HTTP client that takes little CPU time from them."""

import asyncio
import itertools
import re
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from typing import NamedTuple

import psutil

LOOPBACK = "127.0.0.1"
FORM, JSON = "application/x-www-form-urlencoded", "application/json"
START_TIMEOUT_SECONDS = 300


class Server(NamedTuple):
    process: subprocess.Popen
    port: int

    def list_processes(self):
        parent = psutil.Process(self.process.pid)
        return [parent, *parent.children(recursive=True)]

    def get_cpu_seconds(self):
        return sum(sum(process.cpu_times()[:2]) for process in self.list_processes())

    def get_megabytes(self):
        return sum(process.memory_info().rss for process in self.list_processes()) / 1e6


@contextmanager
def start_server(build_command, **popen_options):
    """Run the command that `build_command(port)` returns, and stop it after the block."""
    with socket.create_server((LOOPBACK, 0)) as probe:
        port = probe.getsockname()[1]
    with subprocess.Popen(list(map(str, build_command(port))), **popen_options) as process:
        try:
            yield Server(process, port)
        finally:
            process.terminate()


def wait_until_ready(server):
    deadline = time.monotonic() + START_TIMEOUT_SECONDS
    while server.process.poll() is None and time.monotonic() < deadline:
        with suppress(ConnectionError):
            send_requests(server, [build_request("/v1/projects")])
            return
        time.sleep(0.1)
    raise RuntimeError(f"{server.process.args} did not start.")


def build_request(path, body=None, content_type=FORM):
    if body is None:
        return f"GET {path} HTTP/1.1\r\nHost: {LOOPBACK}\r\n\r\n".encode()
    headers = f"Host: {LOOPBACK}\r\nContent-Type: {content_type}\r\n"
    content = body.encode()
    return (
        f"POST {path} HTTP/1.1\r\n{headers}Content-Length: {len(content)}\r\n\r\n".encode()
        + content
    )


async def run_client(server, requests, on_response):
    """Send `requests` one after another on one connection, and report each (request, seconds)."""
    reader, writer = await asyncio.open_connection(LOOPBACK, server.port)
    try:
        for request in requests:
            start_time = time.perf_counter()
            writer.write(request)
            head = await reader.readuntil(b"\r\n\r\n")
            length = re.search(rb"content-length: (\d+)", head, re.IGNORECASE)
            body = await reader.readexactly(int(length[1]) if length else 0)
            if not head.startswith(b"HTTP/1.1 20"):
                raise RuntimeError(head + body)
            on_response(request, time.perf_counter() - start_time)
    finally:
        writer.close()


def send_requests(server, requests, client_count=1):
    """Share `requests` among concurrent clients. Return the latencies, in order of completion."""
    latencies, remaining = [], iter(requests)

    async def run_clients():
        async with asyncio.TaskGroup() as group:
            for _ in range(client_count):
                group.create_task(
                    run_client(server, remaining, lambda _, seconds: latencies.append(seconds))
                )

    try:
        asyncio.run(run_clients())
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    return latencies


def repeat_for(requests, seconds):
    """Cycle through `requests` for `seconds`."""
    deadline = time.monotonic() + seconds
    return itertools.takewhile(lambda _: time.monotonic() < deadline, itertools.cycle(requests))
