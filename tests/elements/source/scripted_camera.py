"""Cameras on loopback that misbehave as they are told. FFmpeg encodes their video, and says what it shows."""

import contextlib
import hashlib
import itertools
import json
import re
import socket
import socketserver
import struct
import subprocess
import threading
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

WIDTH, HEIGHT, RATE = 256, 64, 25
FRAME_BYTES = WIDTH * HEIGHT * 3 // 2
# A still pattern, which only a key frame or a sweep paints, with the frame's number in binary in a corner.
NUMBER = "if(lt(X,64),40+160*mod(floor(N/pow(2,floor(X/8))),2),p(X,Y))"
STILL = f"smptebars=s={WIDTH}x{HEIGHT}:r={RATE},hue=h=40"
SCENE = f"{STILL},geq=lum='{NUMBER}':cb='p(X,Y)':i=n"


def ffmpeg(*words):
    command = ["ffmpeg", "-v", "error", "-nostdin", "-y", *map(str, words)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout


def frames_in(raw):
    return [raw[at : at + FRAME_BYTES] for at in range(0, len(raw), FRAME_BYTES)]


def number_in(frame):
    """As SCENE draws it."""
    return sum(1 << bit for bit in range(8) if frame[8 * WIDTH + 8 * bit + 4] > 120)


@dataclass
class Clip:
    path: Path
    codec: str
    packets: list  # (the frame's number as shown, its NAL units), in decoding order
    frames: list  # I420, as FFmpeg decodes the whole clip


def encode(path, count, codec="h264", params="keyint=10:bframes=0", scene=SCENE):
    library = "264" if codec == "h264" else "265"
    params += ":scenecut=0:repeat-headers=1" + ":log-level=none:pools=1" * (codec == "hevc")
    source = ["-f", "lavfi", "-i", scene, "-frames:v", count, "-pix_fmt", "yuv420p", "-threads", 1]
    ffmpeg(*source, "-c:v", f"libx{library}", "-preset", "veryfast", f"-x{library}-params", params, path)
    probe = ["ffprobe", "-v", "error", "-of", "json", "-show_entries", "packet=pts_time,pos,size", path]
    data, packets = path.read_bytes(), []
    for packet in json.loads(subprocess.check_output(probe))["packets"]:
        at, units = int(packet["pos"]), []
        while at < int(packet["pos"]) + int(packet["size"]):
            size = int.from_bytes(data[at : at + 4], "big")
            units.append(data[at + 4 : at + 4 + size])
            at += 4 + size
        packets.append((round(float(packet["pts_time"]) * RATE), units))
    return Clip(path, codec, packets, frames_in(ffmpeg("-i", path, "-f", "rawvideo", "-")))


def read_request(reader):
    """(method, address, headers), or None at the end. Interleaved RTCP is passed over."""
    while reader.peek(1)[:1] == b"$":
        reader.read(int.from_bytes(reader.read(4)[2:], "big"))
    lines = list(itertools.takewhile(bool, (line.decode().strip() for line in reader)))
    if not lines:
        return None
    headers = {name.lower(): value.strip() for name, _, value in (line.partition(":") for line in lines[1:])}
    return (*lines[0].split()[:2], headers)


class Digest:
    """The server's side of RFC 7616. A nonce is good on one connection only."""

    def __init__(self, password, algorithms=("MD5",), qop=False, user="admin"):
        self.user = user
        self.password, self.algorithms, self.qop, self.failures = password, algorithms, qop, 0

    def challenge(self, method, headers, nonce):
        """The headers of a refusal, or None for a good login."""
        if "authorization" in headers:
            fields = {
                k: v.strip('"') for k, v in re.findall(r'(\w+)=("[^"]*"|[^,]*)', headers["authorization"])
            }
            if fields.get("response") == self.response(method, fields, nonce):
                return None
            self.failures += 1
        qop = ', qop="auth"' * self.qop
        return "".join(
            f'WWW-Authenticate: Digest realm="cam", nonce="{nonce}", algorithm={name}{qop}\r\n'
            for name in self.algorithms
        )

    def response(self, method, fields, nonce):
        name = fields.get("algorithm", "MD5")

        def digest(*parts):
            return hashlib.new(name.replace("-", ""), ":".join(parts).encode()).hexdigest()

        counted = [fields.get(key, "") for key in ("nc", "cnonce", "qop")] * self.qop
        answer = digest(
            digest(self.user, "cam", self.password), nonce, *counted, digest(method, fields["uri"])
        )
        return name in self.algorithms and answer


class Server(socketserver.ThreadingTCPServer):
    """Calls `talk(connection, method, address, headers)` for each request that has the right login."""

    daemon_threads = True
    protocol = "HTTP/1.1"

    def __init__(self, talk=None, tls=None, login=None):
        super().__init__(("127.0.0.1", 0), None)
        self.talk, self.tls, self.login = talk, tls, login
        self.requests, self.connections, self.closed = [], 0, threading.Event()
        self.host = f"127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def server_close(self):
        self.closed.set()
        self.shutdown()
        super().server_close()

    def finish_request(self, connection, client):
        self.connections += 1
        with contextlib.suppress(OSError):
            if self.tls:
                connection = self.tls.wrap_socket(connection, server_side=True)
            reader = connection.makefile("rb")
            while request := read_request(reader):
                self.requests.append(request)
                refusal = self.login and self.login.challenge(request[0], request[2], f"n{client[1]}")
                if refusal:
                    self.answer(connection, request[2], "401 Unauthorized", refusal)
                else:
                    self.talk(connection, *request)

    def answer(self, connection, asked, status="200 OK", headers="", body=b""):
        head = f"{self.protocol} {status}\r\nCSeq: {asked.get('cseq', 0)}\r\nContent-Length: {len(body)}\r\n"
        connection.sendall(f"{head}{headers}\r\n".encode() + body)


class RtspCamera(Server):
    """Sends a clip from packet `first` on. `due(index)` is when a packet is sent, and `lost` ones are not."""

    protocol = "RTSP/1.0"

    def __init__(
        self, clip, first=0, due=None, lost=(), tracks=("video",), transports=("TCP", "UDP"), **rest
    ):
        super().__init__(self.serve, **rest)
        self.clip, self.first, self.lost, self.tracks, self.transports = clip, first, lost, tracks, transports
        self.due = due or (lambda index: (index - first) / RATE)
        self.routes, self.sent = {}, {}
        self.uri = f"rtsp{'s' if self.tls else ''}://{'admin@' * bool(self.login)}{self.host}/main"

    def describe(self, track):
        codec = "H264" if self.clip.codec == "h264" else "H265"
        return (
            f"m=video 0 RTP/AVP 96\r\na=rtpmap:96 {codec}/90000"
            if track == "video"
            else "m=audio 0 RTP/AVP 0"
        )

    def serve(self, connection, method, address, asked):
        if method == "DESCRIBE":
            media = "".join(
                f"{self.describe(track)}\r\na=control:{at}\r\n" for at, track in enumerate(self.tracks)
            )
            text = f"v=0\r\no=- 0 0 IN IP4 127.0.0.1\r\ns=-\r\nc=IN IP4 127.0.0.1\r\nt=0 0\r\n{media}"
            headers = f"Content-Type: application/sdp\r\nContent-Base: {address}/\r\n"
            self.answer(connection, asked, headers=headers, body=text.encode())
        elif method == "SETUP":
            transport = "TCP" if "interleaved" in asked["transport"] else "UDP"
            route = re.search(r"(?:interleaved|client_port)=(\d+)", asked["transport"])
            if transport not in self.transports or not route:
                self.answer(connection, asked, "461 Unsupported Transport")
                return
            self.routes[int(address[-1])] = transport, int(route[1])
            self.answer(connection, asked, headers=f"Session: 7\r\nTransport: {asked['transport']}\r\n")
        else:
            self.answer(connection, asked, headers="Public: DESCRIBE, SETUP, PLAY, TEARDOWN\r\n")
        if method == "PLAY":
            threading.Thread(target=self.play, args=(connection,), daemon=True).start()

    def payloads(self, units):
        """RFC 6184 and RFC 7798: a large NAL unit goes in fragments."""
        for unit in units:
            if len(unit) < 1000:
                yield unit
                continue
            h264 = self.clip.codec == "h264"
            head, kind = ([unit[0] & 0xE0 | 28], unit[0] & 31) if h264 else ([49 << 1, unit[1]], unit[0] >> 1)
            for at in range(len(head), len(unit), 900):
                ends = 0x80 * (at == len(head)) | 0x40 * (at + 900 >= len(unit))
                yield bytes([*head, kind | ends]) + unit[at : at + 900]

    def play(self, connection):
        start, numbers = time.time(), {track: itertools.count(65_500) for track in self.routes}
        tone = bytes(np.where(np.arange(8000 // RATE) % 16 < 8, 0xA0, 0x20).astype(np.uint8))  # 500 Hz
        with contextlib.suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as udp:
            for index, (shown, units) in list(enumerate(self.clip.packets))[self.first :]:
                if self.closed.wait(start + self.due(index) - time.time()):
                    return
                self.sent[shown] = time.time()
                for track, (transport, route) in self.routes.items():
                    video = self.tracks[track] == "video"
                    pieces = list(self.payloads(units)) if video else [tone]
                    # Both counters wrap within the first second or two.
                    ticks = (shown * 90_000 // RATE - 50_000 if video else index * len(tone)) % 2**32
                    for at, piece in enumerate(pieces, 1):
                        kind = (96 | 0x80 * (at == len(pieces))) * video
                        data = struct.pack(
                            ">BBHII", 0x80, kind, next(numbers[track]) % 65_536, ticks, track + 1
                        )
                        if video and index in self.lost and at == len(pieces):
                            continue
                        if transport == "UDP":
                            udp.sendto(data + piece, ("127.0.0.1", route))
                        else:
                            connection.sendall(
                                struct.pack(">cBH", b"$", route, 12 + len(piece)) + data + piece
                            )


@dataclass
class RtpTrack:
    description: str  # its part of the SDP
    packets: list  # (when it is sent, its bytes)


def packetize(path, *options):
    """A file's one stream as FFmpeg sends it, with both counters set to wrap within the first second."""
    source, sdp = b"SSRC", path.with_suffix(".sdp")
    rtp = ["-f", "rtp", "-packetsize", 1200, "-ssrc", int.from_bytes(source, "big"), "-rtpflags", "skip_rtcp"]
    data = ffmpeg("-i", path, "-c", "copy", *options, *rtp, "-sdp_file", sdp, "-")
    description = "m=" + sdp.read_text().partition("\nm=")[2].partition("a=control")[0].strip().replace(
        "\n", "\r\n"
    )
    named = re.search(r"rtpmap:\d+ [^/]+/(\d+)", description)
    rate = int(named[1]) if named else 90_000 if description.startswith("m=video") else 8000
    starts = [found.start() - 8 for found in re.finditer(source, data)]
    first, due, packets = int.from_bytes(data[4:8], "big"), 0, []
    for number, (start, end) in enumerate(itertools.pairwise([*starts, len(data)])):
        ticks = (int.from_bytes(data[start + 4 : start + 8], "big") - first + 2**31) % 2**32 - 2**31
        due = max(due, ticks / rate)
        counters = struct.pack(">HI", (number - 20) % 2**16, (ticks - rate // 2) % 2**32)
        packets.append((due, data[start : start + 2] + counters + data[start + 8 : end]))
    return RtpTrack(description, packets)


class ReplayCamera(RtspCamera):
    """Sends RtpTracks over TCP."""

    def __init__(self, *tracks):
        super().__init__(None, tracks=tracks, transports=["TCP"])

    def describe(self, track):
        return track.description

    def play(self, connection):
        start = time.time()
        packets = [
            (due, route, data[:11] + bytes([track]) + data[12:])
            for track, (_, route) in self.routes.items()
            for due, data in self.tracks[track].packets
        ]
        with contextlib.suppress(OSError):
            for due, route, data in sorted(packets, key=lambda packet: packet[0]):
                if self.closed.wait(start + due - time.time()):
                    return
                connection.sendall(struct.pack(">cBH", b"$", route, len(data)) + data)
