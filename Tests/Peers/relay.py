"""Passes connections on to a local server, counts what clients send, and breaks connections on the way.

    relay.py PORT SERVER_PORT BYTES:cut|BYTES:hold...

Once BYTES have been passed on, nothing more of that connection is. `cut` closes it. `hold` prints `hold N` and
leaves it open, for the test to kill the client. SIGTERM prints the totals.
"""
import contextlib
import os
import signal
import socket
import sys
import threading

port, server_port = int(sys.argv[1]), int(sys.argv[2])
faults = [(int(position), kind) for position, kind in (fault.split(":") for fault in sys.argv[3:])]
totals = {"sent": 0, "passed": 0, "cut": 0, "hold": 0}
lock = threading.Lock()


def receive(client):
    data = client.recv(1 << 16)
    with lock:
        totals["sent"] += len(data)
    return data


def pass_requests(client, server, is_broken):
    """Gives the kind of fault that has stopped it, if any."""
    while data := receive(client):
        kind = None
        with lock:
            if faults and totals["passed"] + len(data) >= faults[0][0]:
                position, kind = faults.pop(0)
                data = data[:position - totals["passed"]]
                totals[kind] += 1
                is_broken.set()
            totals["passed"] += len(data)
        server.sendall(data)
        if kind:
            return kind


def pass_replies(server, client, is_broken):
    with contextlib.suppress(OSError):
        while (data := server.recv(1 << 16)) and not is_broken.is_set():
            client.sendall(data)
        if not is_broken.is_set():
            client.shutdown(socket.SHUT_WR)


def serve(client):
    with contextlib.suppress(OSError), client, socket.create_connection(("127.0.0.1", server_port)) as server:
        for side in client, server:
            side.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        is_broken = threading.Event()
        threading.Thread(target=pass_replies, args=(server, client, is_broken), daemon=True).start()
        kind = pass_requests(client, server, is_broken)
        server.shutdown(socket.SHUT_RDWR)
        if kind == "cut":
            client.shutdown(socket.SHUT_WR)
        elif kind == "hold":
            print("hold", totals["hold"], flush=True)
        # What was on its way is lost, but it was sent, and so it counts.
        while receive(client):
            pass


def report(*_):
    print(totals["cut"], totals["hold"], totals["sent"], flush=True)
    os._exit(0)


signal.signal(signal.SIGTERM, report)
listener = socket.create_server(("127.0.0.1", port))
while True:
    threading.Thread(target=serve, args=(listener.accept()[0],), daemon=True).start()
