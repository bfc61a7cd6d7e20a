"""Adding, changing and removing cameras, and who may."""

import base64
import contextlib
import functools
import http.client
import http.server
import json
import os
import socket
import ssl
import stat
import sys
import threading
import urllib.parse

import pytest

from conftest import run
from elements.publish.servers import make_certificate
from pipelines.run.recording.footage import DETECT, EVERYWHERE, HEIGHT, WIDTH, film, recording, save
from pipelines.run.site.shop import ODD, TOKEN, door, reload, start, visit
from worker import Worker, read_records, tables, wait_for

RECORDS = tables("output", {"uri": "records.jsonl"})
LINE = {"name": "gate", "points": [[0.4, 0], [0.4, 1]], "classes": ["red"], "anchor": "centre"}


def at(name):
    return f"cameras/{urllib.parse.quote(name, safe='')}"


def starts(site, name):
    return sum(record["frame"] == 0 for record in read_records(site.folder / "records.jsonl", name))


def test_a_camera_is_added_changed_and_removed_beside_another(site, webcam):
    worker = start(site, RECORDS, recording(), door(webcam, "same", []))
    uri = webcam.address.replace("//", "//admin:s3cret@") + "/mjpeg"
    status, added = worker.call("PUT", at(ODD), {"uri": uri, "lines": [LINE]})
    assert (status, added["name"], added["origin"], added["lines"]) == (201, ODD, "api", [LINE])
    assert added["uri"] == f"{webcam.address}/mjpeg"
    worker.await_results(ODD, 2)
    assert worker.call("PUT", at(ODD), added)[0] == 200 and starts(site, ODD) == 1

    assert worker.call("PUT", at(ODD), added | {"zones": [EVERYWHERE]})[1]["zones"] == [EVERYWHERE]
    visit(worker, webcam)
    assert starts(site, "same") == 1 and starts(site, ODD) == 2
    [event] = worker.ask("events", type="zone-enter")
    assert event["camera"] == ODD and worker.get(event["snapshot"])[0] == worker.get(event["clip"])[0] == 200
    worker.process.kill()

    stored = site.state / "cameras.json"
    assert uri in stored.read_text() and stat.S_IMODE(stored.stat().st_mode) == 0o600
    worker = start(site, RECORDS, door(webcam, "same", []))
    assert worker.call("GET", at(ODD))[1] == added | {"zones": [EVERYWHERE]}
    worker.await_results(ODD, 2)
    assert [worker.call(method, at(ODD))[0] for method in ("DELETE", "DELETE", "GET")] == [204, 404, 404]
    assert worker.value("sluice_camera_up", camera=ODD) == 0 and worker.ask("counts", camera=ODD)
    worker.stop()
    assert "s3cret" not in stored.read_text() + worker.log()


def test_the_api_outranks_the_file_key_by_key(site, webcam):
    def in_file(zone, **keys):
        camera = {"name": "door", "uri": "http://admin:${SECRET}@" + webcam.address[7:] + "/mjpeg"}
        return tables("camera", camera | keys) + tables("camera.zone", EVERYWHERE | {"name": zone})

    worker = start(site, in_file("first"), env={"SECRET": "s3cret"})
    camera = worker.call("GET", "cameras/door")[1]
    assert worker.call("PUT", "cameras/door", camera | {"lines": [LINE]})[1]["changed"] == ["lines"]
    assert "s3cret" not in (site.state / "cameras.json").read_text() + json.dumps(camera)

    other_line = tables("camera.line", LINE | {"name": "other"})
    assert reload(site, worker, in_file("second", max_rate=5), other_line)
    camera = worker.call("GET", "cameras/door")[1]
    assert (camera["zones"][0]["name"], camera["max-rate"], camera["lines"]) == ("second", 5, [LINE])
    assert "door has its lines from the API" in worker.log()

    assert worker.call("DELETE", "cameras/door")[0] == 204
    assert reload(site, worker, in_file("second"), other_line)
    assert worker.call("GET", "cameras")[1] == {"cameras": [], "removed": ["door"]}
    assert worker.call("DELETE", "cameras/door/changes")[0] == 204
    assert [(camera["lines"][0]["name"], camera["changed"]) for camera in worker.ask("cameras")] == [
        ("other", [])
    ]
    worker.await_results("door", 1)

    assert worker.call("PUT", "cameras/door", {"zones": [EVERYWHERE]})[0] == 200
    assert reload(site, worker) and "door is no longer in the file" in worker.log()
    assert worker.call("DELETE", "cameras/door/changes")[0] == 204
    assert json.loads((site.state / "cameras.json").read_text())["cameras"] == []
    worker.stop()


def test_a_mask_hides_what_is_in_it(site, webcam):
    webcam.visitor = True
    worker = start(site, RECORDS, door(webcam, zones=[]))

    def finds(mask):
        assert worker.call("PUT", "cameras/door", {"ignore": [mask]})[1]["ignore"] == [mask]
        worker.await_results("door", 5)
        return bool(read_records(site.folder / "records.jsonl")[-1]["objects"])

    assert finds([[0, 0], [0.1, 0], [0.1, 0.1]]) and not finds([[0, 0], [1, 0], [1, 1], [0, 1]])
    worker.stop()


def test_the_files_password_does_not_follow_a_new_address(site, webcam):
    (site.folder / "password").write_text("s3cret\n")
    camera = {
        "name": "door",
        "uri": webcam.address.replace("//", "//admin@") + "/mjpeg",
        "password-file": "password",
    }
    worker = start(site, tables("camera", camera))
    with socket.create_server(("127.0.0.1", 0)) as other:
        other.settimeout(60)
        assert (
            worker.call("PUT", "cameras/door", {"uri": f"http://admin@127.0.0.1:{other.getsockname()[1]}/"})[
                0
            ]
            == 200
        )
        with other.accept()[0] as connection:
            connection.recv(4096)
            connection.sendall(
                b'HTTP/1.1 401 No\r\nWWW-Authenticate: Basic realm="x"\r\nContent-Length: 0\r\n\r\n'
            )
            assert b"Basic " + base64.b64encode(b"admin:") + b"\r\n" in connection.recv(4096)
    worker.stop()


def test_a_mistake_is_named_and_changes_nothing(site, webcam):
    worker = start(site, door(webcam))
    before, good = worker.ask("cameras"), {"uri": f"{webcam.address}/mjpeg"}
    for body, cause in [
        ({}, "needs a uri"),
        ([], "is a JSON object"),
        ({"uri": str(site.folder / "site.toml")}, "must begin with rtsp://"),
        ({"uri": "file:///etc/hostname"}, "must begin with rtsp://"),
        ({"uri": "/dev/video0"}, "must begin with rtsp://"),
        ({"uri": "udp://127.0.0.1:5000"}, "must begin with rtsp://"),
        ({"uri": good["uri"] + "?${SLUICE_TOKEN}"}, "cannot name a variable"),
        (good | {"detect-uri": good["uri"] + "/${file:site.toml}"}, "cannot name a variable"),
        ({"uri": good["uri"] + "/***"}, "give the whole address"),
        (good | {"stage": [{"element": "filesink"}]}, "'stage' is unknown"),
        (good | {"password-file": "site.toml"}, "'password-file' is unknown"),
        (good | {"name": "other"}, "cannot be renamed"),
        (good | {"max-rate": "5"}, "max-rate must be a number"),
        (good | {"lines": [LINE | {"config": "site.toml"}]}, "config is unknown"),
        (good | {"lines": [LINE | {"classes": ["dragon"]}]}, "dragon"),
        (good | {"lines": [LINE, LINE]}, "the name 'gate' is taken"),
        (good | {"zones": [LINE]}, "a zone takes 3 to 500 points"),
        (good | {"ignore": [[[0, 0]]]}, "list of polygons"),
        (good | {"zones": json.loads("[" * 100 + "]" * 100)}, "nested"),
    ]:
        status, answer = worker.call("PUT", "cameras/new", body)
        assert status == 400 and cause in answer["error"], (body, answer)
    assert [
        worker.call("PUT", f"cameras/{name}", good)[0] for name in ("a%0Ab", "%FF", "x" * 257, "%20")
    ] == [400] * 4
    with socket.create_connection(("127.0.0.1", worker.port), 60) as client:
        client.sendall(
            b"PUT /api/v1/cameras/new HTTP/1.1\r\nHost: localhost\r\nContent-Length: 65537\r\n\r\n"
        )
        assert client.recv(12) == b"HTTP/1.1 413"
    assert worker.ask("cameras") == before and not (site.state / "cameras.json").exists()
    worker.stop()


def test_changes_need_the_token_and_our_own_page(site, webcam):
    good = {"uri": f"{webcam.address}/mjpeg"}
    changes = [
        ("PUT", "cameras/new"),
        ("DELETE", "cameras/door"),
        ("POST", "camera-test"),
        ("PUT", "recordings/a/b/keep"),
    ]
    worker = site.start(DETECT, door(webcam), env={"SLUICE_TOKEN": ""})
    for method, path in changes:
        status, answer = worker.call(method, path, good)
        assert status == 403 and "need a token" in answer["error"]
    worker.stop()

    worker = start(site, door(webcam))
    for method, path in changes:
        assert worker.call(method, path, good, Authorization="Bearer wrong")[0] == 401
        for origin in ("http://elsewhere.example", "null", "http://127.0.0.1:1"):
            assert worker.call(method, path, good, Origin=origin)[0] == 403
        assert worker.call(method, path, good, Sec_Fetch_Site="same-site")[0] == 403
        assert worker.call("OPTIONS", path, Origin="http://elsewhere.example")[0] == 405
    assert worker.call("PUT", "cameras/new", good, Origin=f"http://127.0.0.1:{worker.port}")[0] == 201
    worker.stop()


def test_a_shards_cameras_are_read_only(site, webcam):
    worker = start(site, door(webcam))
    assert worker.call("PUT", "cameras/new", {"uri": f"{webcam.address}/mjpeg"})[0] == 201
    worker.stop()
    command = [
        site.sluice_path,
        *site.arguments([f'token = "{TOKEN}"\n', DETECT, door(webcam)]),
        "--shard",
        "0/1",
    ]
    with (site.folder / "log.txt").open("w") as log:
        worker = Worker(site.spawn(command, stderr=log), site.folder / "log.txt", TOKEN)
    assert [camera["name"] for camera in worker.ask("cameras")] == ["door"] and "are not used" in worker.log()
    status, answer = worker.call("DELETE", "cameras/door")
    assert status == 403 and "--shard" in answer["error"]
    worker.stop()


def test_an_address_is_tried(site, webcam):
    worker = start(site)
    answer = worker.call("POST", "camera-test", {"uri": f"{webcam.address}/mjpeg"})[1]
    assert (answer["ok"], answer["width"], answer["height"]) == (True, WIDTH, HEIGHT)
    assert base64.b64decode(answer["picture"].partition(",")[2]).startswith(b"\xff\xd8")
    webcam.down = True
    answer = worker.call("POST", "camera-test", {"uri": webcam.address.replace("//", "//a:s3cret@")})[1]
    assert not answer["ok"] and "503" in answer["error"] and "s3cret" not in answer["error"]
    assert worker.call("POST", "camera-test", {"uri": "file:///etc/hostname"})[0] == 400
    worker.stop()


def test_a_playlist_cannot_name_a_local_file(site):
    save(film(30), site.folder / "private.ts", "-c:v libx264")
    entry = f"#EXTINF:3,\n{(site.folder / 'private.ts').as_uri()}\n"
    (site.folder / "list.m3u8").write_text(f"#EXTM3U\n#EXT-X-TARGETDURATION:3\n{entry}#EXT-X-ENDLIST\n")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=site.folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        worker = start(site)
        answer = worker.call(
            "POST", "camera-test", {"uri": f"http://127.0.0.1:{server.server_port}/list.m3u8"}
        )[1]
        server.shutdown()
    assert not answer["ok"] and "not on the web" in answer["error"]
    worker.stop()


def test_tls_and_a_renewed_certificate(site, webcam):
    clip = site.state / "recordings/door/20260101T000000.000Z-1-zone-enter.mp4"
    clip.parent.mkdir(parents=True)
    clip.write_bytes(os.urandom(3_000_000))
    certificate, _ = make_certificate(site.folder, "site")
    settings = f'token = "{TOKEN}"\ncert-file = "site.pem"\nkey-file = "site.key"\n'
    log_path = site.folder / "log.txt"
    with log_path.open("w") as log:
        process = site.spawn(
            [site.sluice_path, *site.arguments([settings, DETECT, door(webcam)])], stderr=log
        )
    wait_for(lambda: "Cameras:" in log_path.read_text())
    port = int(log_path.read_text().split("https://127.0.0.1:")[1].partition("/")[0])

    def fetch(method, path, **headers):
        connection = http.client.HTTPSConnection(
            "127.0.0.1", port, timeout=60, context=ssl.create_default_context(cafile=certificate)
        )
        connection.request(method, path, headers={"Authorization": f"Bearer {TOKEN}"} | headers)
        response = connection.getresponse()
        return response.status, response.read()

    silent = [socket.create_connection(("127.0.0.1", port)) for _ in range(40)]
    assert fetch("GET", f"/api/v1/recordings/door/{clip.name}") == (200, clip.read_bytes())
    assert fetch("PUT", "/api/v1/cameras/a", **{"Content-Length": "70000"})[0] == 413
    silent[0].sendall(b"GET /healthz HTTP/1.0\r\n\r\n")
    with contextlib.suppress(ConnectionResetError):
        assert not silent[0].recv(100).startswith(b"HTTP")
    make_certificate(site.folder, "site")
    with pytest.raises(ssl.SSLCertVerificationError):
        fetch("GET", "/healthz")
    process.send_signal(1)
    wait_for(lambda: "1 unchanged" in log_path.read_text())
    wait_for(
        lambda: (
            run(
                [
                    "curl",
                    "-s",
                    "--noproxy",
                    "*",
                    "--cacert",
                    certificate,
                    f"https://127.0.0.1:{port}/healthz",
                ],
                status=None,
            ).stdout
            == "ok\n"
        )
    )
    process.terminate()
    assert process.wait(60) == 0 and "CRITICAL" not in log_path.read_text()


def test_schemathesis_finds_the_api_as_it_is_described(site):
    # It makes addresses up, so the worker is in a network that has only its own loopback.
    site.prefix = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    for ending in ("jpg", "mp4"):
        path = site.state / f"recordings/door/20260101T000000.000Z-1-zone-enter.{ending}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"not media")
    worker = start(
        site,
        recording(),
        tables("camera", {"name": "door", "uri": "rtsp://127.0.0.1:1/a"}),
        tables("camera.line", LINE),
    )
    inside = ["nsenter", f"--target={worker.process.pid}", "--user", "--net", "--preserve-credentials"]
    command = [
        sys.executable,
        "-m",
        "schemathesis.cli",
        "run",
        f"http://127.0.0.1:{worker.port}/api/v1/openapi.json",
    ]
    # A schema cannot say which dates exist, which polygons cross themselves, or which classes a model has.
    options = "--exclude-checks positive_data_acceptance --exclude-path /api/v1/events/stream"
    options += " --max-examples 15 --seed 1 --generation-database none --suppress-health-check all --no-color"
    result = run(
        [*inside, *command, "-H", f"Authorization: Bearer {TOKEN}", *options.split()],
        cwd=site.folder,
        env={"NO_PROXY": "*"},
    )
    assert "Tested: 17" in result.stdout
    worker.stop()
