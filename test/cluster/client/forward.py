"""forward.py ADDRESS PORT TARGET_PORT [CERTIFICATE KEY [CLIENT_AUTHORITY]]

Forwards connections to a port of 127.0.0.1. With a certificate, it speaks TLS to its callers.
"""

import asyncio
import ssl
import sys


async def copy(reader, writer):
    try:
        while data := await reader.read(65536):
            writer.write(data)
            await writer.drain()
    finally:
        writer.close()


async def main(address, port, target, certificate=None, key=None, clients=None):
    async def serve(reader, writer):
        answers, requests = await asyncio.open_connection("127.0.0.1", target)
        await asyncio.gather(copy(reader, requests), copy(answers, writer), return_exceptions=True)

    tls = None
    if certificate:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(certificate, key)
    if clients:
        tls.verify_mode = ssl.CERT_REQUIRED
        tls.load_verify_locations(clients)
    try:
        server = await asyncio.start_server(serve, address, port, ssl=tls)
    except OSError as error:
        sys.exit(f"not listening: {error}")
    print("listening", flush=True)
    await server.serve_forever()


asyncio.run(main(*sys.argv[1:]))
