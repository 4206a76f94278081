"""Passes connections from one loopback port to another, at about 300 KB a second."""

import asyncio
import sys


async def copy(reader, writer):
    try:
        while data := await reader.read(16384):
            writer.write(data)
            await writer.drain()
            await asyncio.sleep(0.05)
    finally:
        writer.close()


async def relay(reader, writer):
    far_reader, far_writer = await asyncio.open_connection("127.0.0.1", sys.argv[2])
    await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer), return_exceptions=True)


async def main():
    await (await asyncio.start_server(relay, "127.0.0.1", sys.argv[1])).serve_forever()


asyncio.run(main())
