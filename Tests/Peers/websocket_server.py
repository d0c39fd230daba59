"""A server made of the `websockets` package: websocket_server.py PORT UNIX_SOCKET

It echoes messages, but for the commands in `answer`. The query holds the options of permessage-deflate, and
the path /refuse gets a 403. Each connection's path, close code and reason are printed at its end.
"""
import asyncio
import sys
from urllib.parse import parse_qsl, urlsplit

from websockets.asyncio.server import ServerConnection, serve, unix_serve
from websockets.exceptions import ConnectionClosed
from websockets.extensions.permessage_deflate import ServerPerMessageDeflateFactory
from websockets.frames import Opcode


class Connection(ServerConnection):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.bytes_received = 0
        self.pings_received = asyncio.Semaphore(0)

    def data_received(self, data):
        self.bytes_received += len(data)
        super().data_received(data)

    def process_event(self, event):
        if getattr(event, "opcode", None) is Opcode.PING:
            self.pings_received.release()
        super().process_event(event)


def prepare(connection, request):
    url = urlsplit(request.path)
    if url.path == "/refuse":
        return connection.respond(403, "Members only")
    options = {name: int(value) for name, value in parse_qsl(url.query)}
    connection.protocol.available_extensions = [ServerPerMessageDeflateFactory(**options)]


async def answer(connection, message):
    match message.split(" ", 2) if isinstance(message, str) else None:
        case ["!bytes"]:
            await connection.send(str(connection.bytes_received))
        case ["!fragments", *parts]:
            await connection.send(parts)
        case ["!ping"]:
            await (await connection.ping(b"are you there"))
            print("ponged", flush=True)
        case ["!await-pings", count]:
            for _ in range(int(count)):
                await connection.pings_received.acquire()
            await connection.send("pinged")
        case ["!close", code, reason]:
            await connection.close(int(code), reason)
        case ["!drop"]:
            connection.transport.close()
        case _:
            await connection.send(message)


async def converse(connection):
    try:
        async for message in connection:
            await answer(connection, message)
    except ConnectionClosed:
        pass
    await connection.wait_closed()
    print("closed", connection.request.path, connection.close_code, connection.close_reason, flush=True)


async def main(port, path):
    options = dict(
        create_connection=Connection,
        process_request=prepare,
        select_subprotocol=lambda _, offered: "v2" if "v2" in offered else None,
        max_size=None,
        ping_interval=None,
    )
    async with serve(converse, "127.0.0.1", int(port), **options), unix_serve(converse, path, **options):
        print("listening", flush=True)
        await asyncio.Future()


asyncio.run(main(*sys.argv[1:]))
