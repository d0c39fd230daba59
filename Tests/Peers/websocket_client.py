"""The `websockets` client's turn in the benchmark: websocket_client.py PORT echo|idle SIZE COUNT

It does what WebSocketSuite does with the other clients, and prints its Figures as JSON.
"""
import asyncio
import json
import resource
import sys
import time

from websockets.asyncio.client import connect

port, work, size, count = sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4])
message = bytes(index % 251 for index in range(size))


def open_socket():
    return connect(f"ws://127.0.0.1:{port}/echo", compression=None, max_size=None, ping_interval=None, proxy=None)


def status(field):
    with open("/proc/self/status") as lines:
        return next(int(line.split()[1]) for line in lines if line.startswith(field + ":"))


def switches():
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return usage.ru_nvcsw + usage.ru_nivcsw


async def measure(operations):
    start, cpu_start, switches_at_start = time.perf_counter(), time.process_time(), switches()
    latencies = await operations
    elapsed, cpu_spent, done = time.perf_counter() - start, time.process_time() - cpu_start, len(latencies)
    latencies.sort()
    return {
        "rate": done / elapsed,
        "cpuTime": cpu_spent / done,
        "switches": (switches() - switches_at_start) / done,
        "p50": latencies[round((done - 1) * 0.5)],
        "p99": latencies[round((done - 1) * 0.99)],
        "peakMemory": status("VmHWM") * 1024,
    }


async def echo(socket, width, seconds):
    now = time.perf_counter()
    end, starts, latencies, sent = now + seconds, [now] * width, [], width
    for _ in range(width):
        await socket.send(message)
    while len(latencies) < sent:
        if await socket.recv() != message:
            sys.exit("An echo was wrong.")
        place, now = len(latencies) % width, time.perf_counter()
        latencies.append(now - starts[place])
        if now < end:
            starts[place] = now
            sent += 1
            await socket.send(message)
    return latencies


async def open_more(sockets):
    latencies = []
    for _ in range(count):
        start = time.perf_counter()
        sockets.append(await open_socket())
        await echo(sockets[-1], 1, 0)
        latencies.append(time.perf_counter() - start)
    return latencies


async def main():
    sockets = [await open_socket()]
    if work == "echo":
        await echo(sockets[0], count, 0.25)
        return await measure(echo(sockets[0], count, 1))
    before = status("VmRSS")
    figures = await measure(open_more(sockets))
    figures.update(memoryEach=(status("VmRSS") - before) * 1024 / count, threads=status("Threads"))
    for socket in sockets:
        await echo(socket, 1, 0)
    return figures


print(json.dumps(asyncio.run(main())))
