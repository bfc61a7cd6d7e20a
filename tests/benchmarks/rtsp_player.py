"""Plays one recording as any number of RTSP cameras on loopback, at little cost to the cores being measured.

The packets are made beforehand, and a frame is one write to a TCP connection (RFC 2326, section 10.12).
"""

import asyncio
import contextlib
import itertools
import random
import re
import struct
import threading
import time
from pathlib import Path

RTP_CLOCK = 90_000
DESCRIPTION = (
    "v=0\r\no=- 1 1 IN IP4 127.0.0.1\r\ns=camera\r\nt=0 0\r\na=range:npt=now-\r\n"
    f"m=video 0 RTP/AVP 96\r\nc=IN IP4 0.0.0.0\r\na=rtpmap:96 H264/{RTP_CLOCK}\r\n"
    "a=fmtp:96 packetization-mode=1\r\na=control:video\r\n"
)
SOUND = "m=audio 0 RTP/AVP 8\r\nc=IN IP4 0.0.0.0\r\na=control:sound\r\n"
SOUND_CLOCK = 8000


def read_frames(path: Path) -> list[list[bytes]]:
    """Each frame's RTP payloads, from the output of `rtph264pay ! rtpstreampay`."""
    data, position = path.read_bytes(), 0
    frames: dict[bytes, list[bytes]] = {}
    while position < len(data):
        (size,) = struct.unpack_from(">H", data, position)
        packet = data[position + 2 : position + 2 + size]
        frames.setdefault(packet[4:8], []).append(packet[12:])
        position += 2 + size
    return list(frames.values())


class Player:
    """Serves rtsp://127.0.0.1:PORT/NAME for any NAME. Every `group`th frame must be a key frame.

    With `sound`, a client that asks for it gets noise as G.711 too.
    """

    def __init__(self, frames: list[list[bytes]], rate: int, group: int, sound: bool = False) -> None:
        self.description = DESCRIPTION + SOUND * sound
        self.frames, self.rate, self.group = frames, rate, group
        self.starts: dict[str, float] = {}
        """When each camera's frame 0 was due, by the wall clock. Frame N is due N / rate later."""
        self.writers: set[asyncio.StreamWriter] = set()
        self.loop = asyncio.new_event_loop()
        self.server = self.loop.run_until_complete(
            asyncio.start_server(self.talk, "127.0.0.1", 0, backlog=1024)
        )
        self.port = self.server.sockets[0].getsockname()[1]
        threading.Thread(target=self.loop.run_forever, daemon=True).start()

    def hang_up(self) -> None:
        """Ends every connection."""
        for writer in list(self.writers):
            self.loop.call_soon_threadsafe(writer.close)

    async def talk(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        sender, tracks = None, 0
        self.writers.add(writer)
        with contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                first = await reader.readexactly(1)
                if first == b"$":  # a receiver's report
                    await reader.readexactly(struct.unpack(">BH", await reader.readexactly(3))[1])
                    continue
                request = (first + await reader.readuntil(b"\r\n\r\n")).decode()
                method, address = request.split()[:2]
                headers = {
                    "OPTIONS": "Public: OPTIONS, DESCRIBE, SETUP, PLAY, TEARDOWN\r\n",
                    "DESCRIBE": "Content-Type: application/sdp\r\n"
                    f"Content-Length: {len(self.description)}\r\n",
                    "SETUP": f"Transport: RTP/AVP/TCP;unicast;interleaved={2 * tracks}-{2 * tracks + 1}\r\n"
                    "Session: 1\r\n",
                }.get(method, "")
                tracks += method == "SETUP"
                number = re.findall(r"CSeq: *(\d+)", request)[0]
                body = self.description if method == "DESCRIBE" else ""
                writer.write(f"RTSP/1.0 200 OK\r\nCSeq: {number}\r\n{headers}\r\n{body}".encode())
                if method == "PLAY" and sender is None:
                    sender = asyncio.create_task(self.play(address.split("/")[3], writer, tracks > 1))
        if sender:
            sender.cancel()
        self.writers.discard(writer)
        writer.close()

    async def play(self, name: str, writer: asyncio.StreamWriter, sound: bool) -> None:
        # Real cameras show different scenes, and their key frames do not fall together.
        chance = random.Random(name)
        first = chance.randrange(len(self.frames) // self.group) * self.group
        start = self.starts[name] = time.time() + chance.uniform(0, self.group / self.rate)
        sequence = itertools.count()
        for number in itertools.count():
            await asyncio.sleep(start + number / self.rate - time.time())
            payloads = self.frames[(first + number) % len(self.frames)]
            stamp = number * RTP_CLOCK // self.rate % 2**32
            packets = []
            for index, payload in enumerate(payloads, 1):
                kind = 96 | (128 if index == len(payloads) else 0)
                fields = (b"$", 0, 12 + len(payload), 128, kind, next(sequence) % 2**16, stamp, 1)
                packets += [struct.pack(">cBHBBHII", *fields), payload]
            if sound:
                size = SOUND_CLOCK // self.rate
                fields = (b"$", 2, 12 + size, 128, 8, number % 2**16, number * size % 2**32, 2)
                packets += [struct.pack(">cBHBBHII", *fields), chance.randbytes(size)]
            if writer.is_closing():
                return
            writer.write(b"".join(packets))
