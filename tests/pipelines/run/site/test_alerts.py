"""Webhooks, and what brokers hear of events and outages."""

import contextlib
import hashlib
import hmac
import http.server
import json
import ssl
import threading

import pytest

from elements.publish.servers import Mosquitto, make_certificate
from pipelines.run.recording.footage import DETECT, camera_table, film, recording, save
from pipelines.run.site.shop import ODD, door, start, visit
from worker import read_records, tables, wait_for


class Hook(http.server.ThreadingHTTPServer):
    """Answers with `status`, and keeps what it has taken."""

    daemon_threads = True
    status, tries = 200, 0

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Receiver)
        self.host, self.taken = f"127.0.0.1:{self.server_port}", []

    def events(self):
        return [event for _, _, body in self.taken for event in json.loads(body)["events"]]


class Receiver(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body, status = self.rfile.read(int(self.headers["Content-Length"])), self.server.status
        self.server.tries += 1
        if status == 200:
            self.server.taken.append((self.path, self.headers, body))
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def hook():
    with Hook() as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_webhook_gets_each_event_signed_through_failures_and_a_crash(site, webcam, hook):
    (site.folder / "key").write_text("s3cret key\n")
    output = tables(
        "output", {"uri": f"http://me:s3cret@{hook.host}/in/s3cret-path?k=a%20b", "secret-file": "key"}
    )
    config = output, recording(), door(webcam, ODD)
    worker = start(site, *config)
    for hook.status in (503, 302, 401):
        tries = hook.tries
        visit(worker, webcam)
        wait_for(lambda tries=tries: hook.tries > tries)
    worker.await_results(ODD, 5)
    assert worker.value("sluice_output_spooled_records") == 6 and worker.value("sluice_output_up") == 0
    assert "s3cret" not in worker.log() + worker.get("/metrics")[1].decode() and "is down" in worker.log()
    worker.process.kill()

    hook.status = 200
    worker = start(site, *config)
    wait_for(lambda: len(hook.events()) == 6)
    stored = worker.ask("events", order="oldest")
    assert [event["id"] for event in hook.events()] == [event["id"] for event in stored]
    assert [hook.events()[0][key] for key in ("snapshot", "clip")] == [
        stored[0]["snapshot"],
        stored[0]["clip"],
    ]
    for path, headers, body in hook.taken:
        assert (path, headers["Content-Type"], json.loads(body)["stream"]) == (
            "/in/s3cret-path?k=a%20b",
            "application/json",
            ODD,
        )
        assert (
            headers["X-Sluice-Signature"]
            == "sha256=" + hmac.new(b"s3cret key", body, hashlib.sha256).hexdigest()
        )
        assert headers["Authorization"] == "Basic bWU6czNjcmV0"

    hook.status = 422
    visit(worker, webcam)
    wait_for(lambda: worker.value("sluice_output_dropped_records_total") == 2)
    worker.stop()


def test_a_launch_line_posts_every_record_over_tls_it_trusts(gst_launch, tmp_path):
    certificate, key = make_certificate(tmp_path, "hook")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with Hook() as hook:
        hook.socket = context.wrap_socket(hook.socket, server_side=True)
        threading.Thread(target=hook.serve_forever, args=(0.05,), daemon=True).start()
        line = (
            'videotestsrc num-buffers=50 ! video/x-raw,width=16,height=16 ! sluicepublish spool=""',
            f"uri=https://{hook.host}",
        )
        gst_launch(*line, "drain-timeout=0.5", "! fakesink")
        assert hook.tries == 0
        gst_launch(*line, f"ca-file={certificate}", "! fakesink")
        assert [json.loads(body)["frame"] for _, _, body in hook.taken] == list(range(50))
        hook.shutdown()


def test_a_dead_camera_says_so_on_mqtt(site, webcam):
    with contextlib.closing(Mosquitto(site.folder)) as broker:
        webcam.down = True
        worker = start(site, tables("output", {"uri": broker.uri, "events-only": True}), door(webcam))
        for count, webcam.down in enumerate([True, False, True], 1):
            wait_for(lambda count=count: len(broker.messages()) >= count)
        worker.stop()
        topics, records = zip(*broker.messages(), strict=True)
    assert set(topics) == {"sluice/door"} and all(
        record["objects"] == [] and not record["inferred"] for record in records
    )
    down, up, again = (record["events"][0] for record in records)
    assert [event["type"] for event in (down, up, again)] == ["camera-down", "camera-up", "camera-down"]
    assert "503" in down["reason"] and up["seconds"] > 0


def test_omit_leaves_keys_out_and_refuses_a_misspelt_one(site):
    save(film(10, (0, 10)), site.folder / "yard.mp4", "")
    outputs = {"uri": "whole.jsonl"}, {"uri": "less.jsonl", "omit": ["counts", "keypoints", "utc"]}
    site.run(DETECT, tables("output", *outputs), camera_table("yard", "yard.mp4"))
    whole, less = (read_records(site.folder / output["uri"]) for output in outputs)
    for record in whole:
        del record["counts"], record["utc"], record["objects"][0]["keypoints"]
    assert less == whole and len(less) == 10
    log = site.run(
        DETECT, tables("output", {"uri": "a", "omit": "tensor"}), camera_table("yard", "yard.mp4"), status=1
    )
    assert "'tensor' is no key" in log
