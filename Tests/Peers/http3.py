"""An HTTP/3 server that ends its reply as the request's path says: http3.py PORT CERTIFICATE KEY

It prints each path. No reply has a Content-Length, and /echo gives the request's body.
"""
import asyncio
import sys

from aioquic.asyncio import QuicConnectionProtocol, serve
from aioquic.h3.connection import H3_ALPN, ErrorCode, H3Connection
from aioquic.h3.events import DataReceived, HeadersReceived
from aioquic.quic.configuration import QuicConfiguration

port, certificate, key = sys.argv[1:]


class Peer(QuicConnectionProtocol):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.http, self.requests = None, {}

    def quic_event_received(self, event):
        self.http = self.http or H3Connection(self._quic)
        for part in self.http.handle_event(event):
            if isinstance(part, HeadersReceived):
                self.requests[part.stream_id] = (dict(part.headers)[b":path"].decode(), bytearray())
            elif isinstance(part, DataReceived):
                self.requests[part.stream_id][1].extend(part.data)
            if part.stream_ended:
                asyncio.ensure_future(self.answer(part.stream_id, *self.requests.pop(part.stream_id)))

    async def answer(self, stream, path, body):
        print(path, flush=True)
        if not path.endswith("-at-once"):
            self.http.send_headers(stream, [(b":status", b"200")])
            self.http.send_data(stream, bytes(body), end_stream=path == "/echo")
            # Its answer shows that the start of the reply has arrived.
            await self.ping()
        if path.startswith("/reset"):
            self._quic.reset_stream(stream, ErrorCode.H3_INTERNAL_ERROR)
        elif path.startswith("/close"):
            self._quic.close(ErrorCode.H3_NO_ERROR)
        self.transmit()


async def main():
    configuration = QuicConfiguration(is_client=False, alpn_protocols=H3_ALPN)
    configuration.load_cert_chain(certificate, key)
    await serve("127.0.0.1", int(port), configuration=configuration, create_protocol=Peer)
    print("listening", flush=True)
    await asyncio.Future()


asyncio.run(main())
