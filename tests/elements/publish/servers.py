"""Brokers on loopback: Debian's mosquitto, and librdkafka's mock cluster. Each can go down and come back."""

import contextlib
import ctypes
import getpass
import io
import json
import os
import random
import socket
import socketserver
import struct
import subprocess
import threading
import time


def wait_for(condition, seconds=90):
    deadline, pause = time.monotonic() + seconds, 0.01
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(pause := min(pause * 1.3, 0.2))
    return result


def own_ports():
    """Below the ports that the kernel gives out, and apart from those of pytest's other workers."""
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    ports = range(20000 + worker, 32000, int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1")))
    return iter(random.SystemRandom().sample(ports, len(ports)))


PORTS = own_ports()


def free_port():
    """No other test takes it, even while its server is down."""
    for port in PORTS:
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise AssertionError("no port is free")


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def make_certificate(folder, name, names="IP:127.0.0.1"):
    """A self-signed certificate, which is its own authority, and its key."""
    certificate, key = folder / f"{name}.pem", folder / f"{name}.key"
    command = f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN={name}"
    files = ["-addext", f"subjectAltName={names}", "-out", certificate, "-keyout", key]
    subprocess.run([*command.split(), *files], check=True, capture_output=True)
    return certificate, key


class Mosquitto:
    """`settings` are for the listener at `port`. A subscriber on another misses nothing in outages."""

    def __init__(self, folder, settings="allow_anonymous true"):
        self.folder, self.port, self.own_port = folder, free_port(), free_port()
        self.uri = f"mqtt://127.0.0.1:{self.port}"
        (folder / "mosquitto.conf").write_text(
            f"user {getpass.getuser()}\nper_listener_settings true\nmax_queued_messages 0\n"
            f"persistence true\npersistence_location {folder}/\n"
            f"listener {self.port} 127.0.0.1\n{settings}\n"
            f"listener {self.own_port} 127.0.0.1\nallow_anonymous true\n"
        )
        self.up()
        subscribe = f"mosquitto_sub -h 127.0.0.1 -p {self.own_port} -c -i reader -q 1 -t #".split()
        subprocess.run([*subscribe, "-E"], check=True, timeout=60)
        with (folder / "received").open("w") as output:
            self.reader = subprocess.Popen([*subscribe, "-F", "%t\t%p"], stdout=output)

    def up(self):
        with (self.folder / "mosquitto.log").open("a") as log:
            self.process = subprocess.Popen(
                ["/usr/sbin/mosquitto", "-c", self.folder / "mosquitto.conf"], stderr=log
            )
        wait_for(lambda: listening(self.own_port))

    def down(self):
        self.process.terminate()
        self.process.wait()

    def messages(self):
        """(topic, record) in order of arrival."""
        lines = (self.folder / "received").read_bytes().split(b"\n")[:-1]
        return [
            (topic.decode(), json.loads(record)) for topic, record in (line.split(b"\t") for line in lines)
        ]

    def close(self):
        for process in (self.reader, self.process):
            process.kill()
            process.wait()


class Kafka:
    """Three mock brokers in this process, with the topic `sluice` in four partitions."""

    def __init__(self, brokers=3):
        self.library = ctypes.CDLL("librdkafka.so.1")
        for name in ("conf_new", "new", "mock_cluster_new"):
            getattr(self.library, f"rd_kafka_{name}").restype = ctypes.c_void_p
        self.library.rd_kafka_mock_cluster_bootstraps.restype = ctypes.c_char_p
        conf = ctypes.c_void_p(self.library.rd_kafka_conf_new())
        self.library.rd_kafka_conf_set_log_cb(conf, None)
        self.owner = ctypes.c_void_p(self.library.rd_kafka_new(0, conf, None, ctypes.c_size_t(0)))
        self.cluster = ctypes.c_void_p(self.library.rd_kafka_mock_cluster_new(self.owner, brokers))
        self.brokers = range(1, brokers + 1)
        self.hosts = self.mock("cluster_bootstraps").decode()
        self.uri = f"kafka://{self.hosts}"
        self.mock("topic_create", b"sluice", 4, brokers)

    def mock(self, function, *arguments):
        return getattr(self.library, f"rd_kafka_mock_{function}")(self.cluster, *arguments)

    def up(self):
        assert not any(self.mock("broker_set_up", broker) for broker in self.brokers)

    def down(self):
        assert not any(self.mock("broker_set_down", broker) for broker in self.brokers)

    def fail_writes(self, *codes):
        produce = 0
        self.mock(
            "push_request_errors_array",
            produce,
            ctypes.c_size_t(len(codes)),
            (ctypes.c_int * len(codes))(*codes),
        )

    def rows(self):
        command = f"kcat -b {self.hosts} -C -t sluice -e -q -J -X fetch.wait.max.ms=10".split()
        lines = subprocess.run(command, check=True, capture_output=True, timeout=60).stdout.splitlines()
        return [json.loads(line) for line in lines]

    def messages(self):
        """(key, record) in each partition's order."""
        return [(row["key"], json.loads(row["payload"])) for row in self.rows()]

    def close(self):
        self.mock("cluster_destroy")
        self.library.rd_kafka_destroy(self.owner)


@contextlib.contextmanager
def serving(handle):
    """Calls `handle` with each connection to the port that it gives, until the peer hangs up."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with contextlib.suppress(OSError, struct.error):
                handle(self.request)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


def kafka_gate(kafka, tls, login):
    """The mock has neither TLS nor SASL. This puts both before its one broker: give it to `serving`."""
    port = int(kafka.hosts.rpartition(":")[2])
    metadata, handshake, versions = 3, 17, 18

    def receive(stream):
        return stream.read(*struct.unpack(">i", stream.read(4)))

    def send(stream, frame):
        stream.write(struct.pack(">i", len(frame)) + frame)
        stream.flush()

    def handle(connection):
        own_port = connection.getsockname()[1]
        with (
            tls.wrap_socket(connection, server_side=True) as secure,
            secure.makefile("rwb") as client,
            socket.create_connection(("127.0.0.1", port)) as plain,
            plain.makefile("rwb") as broker,
        ):
            known = False
            while True:
                request = receive(client)
                (kind,) = struct.unpack_from(">h", request)
                if kind == handshake:
                    send(client, request[4:8] + struct.pack(">hih5s", 0, 1, 5, b"PLAIN"))
                    known = tuple(receive(client).decode().split("\0")[1:]) == login
                if not known and kind != versions:
                    return
                if kind == handshake:
                    send(client, b"")
                    continue
                send(broker, request)
                reply = receive(broker)
                if kind == versions and reply[4:6] == b"\0\0":
                    (count,) = struct.unpack_from(">i", reply, 6)
                    reply = reply[:6] + struct.pack(">ihhh", count + 1, handshake, 0, 0) + reply[10:]
                if kind == metadata:
                    reply = reply.replace(*(b"127.0.0.1" + struct.pack(">i", p) for p in (port, own_port)))
                send(client, reply)

    return handle


class MqttStandIn:
    """An MQTT broker with habits that mosquitto lacks: give `handle` to `serving`.

    It hangs up on a record that it `refuses`, after a DISCONNECT if there is a `reason`.
    """

    def __init__(self, to_version_5="accept", refuses=lambda record: False, reason=None, login=None):
        self.to_version_5, self.refuses, self.reason, self.login = to_version_5, refuses, reason, login
        self.client_ids, self.taken = [], []

    def messages(self):
        return list(self.taken)

    @staticmethod
    def receive(stream):
        (kind,) = struct.unpack("B", stream.read(1))
        size, shift, byte = 0, 0, 128
        while byte & 128:
            (byte,) = struct.unpack("B", stream.read(1))
            size, shift = size | (byte & 127) << shift, shift + 7
        return kind >> 4, io.BytesIO(stream.read(size))

    @staticmethod
    def text(body):
        return body.read(*struct.unpack(">H", body.read(2))).decode()

    def handle(self, connection):
        with connection.makefile("rb") as stream:
            body = self.receive(stream)[1]
            _, (version, flags, _, _) = self.text(body), body.read(4)
            if version == 5 and self.to_version_5 != "accept":
                code = {"refuse": 1, "accept as 3.1.1": 0, "reject the id": 2}.get(self.to_version_5)
                connection.sendall(b"" if code is None else bytes([0x20, 2, 0, code]))
                if self.to_version_5 != "hang up":
                    stream.read()
                return
            # The properties, which are always short here.
            body.read(body.read(1)[0] if version == 5 else 0)
            self.client_ids.append(self.text(body))
            if not self.client_ids[-1] or self.login != (
                (self.text(body), self.text(body)) if flags & 128 else None
            ):
                return
            connection.sendall(b"\x20\3\0\0\0" if version == 5 else b"\x20\2\0\0")
            while (packet := self.receive(stream))[0] in (3, 12):
                kind, body = packet
                if kind == 12:
                    connection.sendall(b"\xd0\0")
                    continue
                topic, number = self.text(body), body.read(2)
                body.read(body.read(1)[0] if version == 5 else 0)
                if self.refuses(record := json.load(body)):
                    connection.sendall(bytes([0xE0, 1, self.reason]) if self.reason else b"")
                    return
                self.taken.append((topic, record))
                connection.sendall(b"\x40\2" + number)
