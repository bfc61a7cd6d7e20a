"""${NAME} and ${file:PATH} in a site file: what reaches the camera, and what is shown."""

import base64
import contextlib
import random
import signal
import socketserver
import string
import threading
import urllib.parse

import pytest

from worker import tables, wait_for


class Camera(socketserver.StreamRequestHandler):
    """Notes each RTSP or HTTP request, asks for a login, and then refuses with the address as its reason."""

    def handle(self):
        with contextlib.suppress(OSError):
            while words := self.rfile.readline().decode().split():
                lines = iter(lambda: self.rfile.readline().decode().strip(), "")
                headers = {name.lower(): value for name, _, value in (line.partition(": ") for line in lines)}
                login = base64.b64decode(headers.get("authorization", "").removeprefix("Basic ")).decode()
                self.server.requests.append((words[1], login))
                asks = "/login" in words[1] and not login
                status = '401 No\r\nWWW-Authenticate: Basic realm="camera"' if asks else f"404 No {words[1]}"
                rest = f"CSeq: {headers.get('cseq', 1)}\r\nContent-Length: 0\r\n\r\n"
                self.wfile.write(f"{words[2]} {status}\r\n{rest}".encode())


@pytest.fixture
def server():
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Camera) as running:
        running.daemon_threads, running.requests = True, []
        running.host = f"127.0.0.1:{running.server_address[1]}"
        threading.Thread(target=running.serve_forever, args=(0.05,), daemon=True).start()
        yield running
        running.shutdown()


def all_that_is_shown(worker, folder):
    pages = [worker.get(path)[1].decode() for path in ("/status", "/metrics")]
    worker.stop()
    return "\n".join([*pages, worker.log(), *map(str, folder.rglob("*"))])


@pytest.mark.parametrize("scheme", ["rtsp", "http"])
def test_any_secret_arrives_unchanged_and_never_shows(site, server, closed_port, scheme):
    chance = random.Random(scheme)
    odd = [*string.punctuation, " ", "é€", "%41", "%2F", "${A}", "://", "\t"]
    # Each has every odd part, between marks that would give even a piece of it away.
    secrets = ["".join(f"Zq9{part}" for part in chance.sample(odd, len(odd))) + "Zq9" for _ in range(8)]
    secrets[0] = secrets[0].replace(":", "")  # a user's name can have none
    (site.folder / "keys").mkdir()
    (site.folder / "keys/a@b").write_text(secrets[1] + "\r\n")
    uris = [
        f"{scheme}://${{S0}}:${{file:keys/a@b}}@{server.host}/login",
        f"{scheme}://${{HOST}}/segment/${{S2}}/video",
        f"{scheme}://{server.host}/user=a_password=${{S3}}_channel=1",
        f"{scheme}://{server.host}/query?key=${{S4}}&size=1",
        "${BASE}/base?key=${S5}",
        f"{scheme}://{server.host}/${{S6}}",
    ]
    worker = site.start(
        tables("output", {"uri": f"mqtt://127.0.0.1:{closed_port}/site/${{TOPIC}}", "drain-timeout": 0}),
        tables("output", {"uri": "${OUTPUT}"}),
        tables("camera", *({"name": f"camera {index}", "uri": uri} for index, uri in enumerate(uris))),
        env={f"S{index}": secret for index, secret in enumerate(secrets)}
        | {
            "HOST": server.host,
            "BASE": f"{scheme}://{server.host}",
            "TOPIC": "Zq9 ?@%41Zq9",
            "GST_DEBUG": "2",
        }
        | {"OUTPUT": f"mqtt://Zq9user:Zq9%40word@127.0.0.1:{closed_port}/Zq9"},
    )
    for index in range(len(uris)):
        worker.await_log(f"camera {index} is down")
    wait_for(lambda: any(login for _, login in server.requests))
    arrived = set()
    for target, login in server.requests:
        parts = urllib.parse.urlsplit(target)
        arrived |= {login, *map(urllib.parse.unquote, parts.path.split("/"))}
        arrived |= {value for _, value in urllib.parse.parse_qsl(parts.query)}
    in_path = f"user=a_password={secrets[3]}_channel=1"
    assert arrived >= {f"{secrets[0]}:{secrets[1]}", secrets[2], in_path, *secrets[4:7]}
    shown = all_that_is_shown(worker, site.folder)
    assert "Zq9" not in shown and f"{scheme}://{server.host}/" in shown


def test_what_needs_no_encoding_gets_none(site, server):
    """Some cameras decode nothing, and a variable may hold a whole address, or all after its host."""
    values = {
        "PLAIN": "Zq9!$*(a),b=c+d",
        "SHORT": "Zq9",
        "REST": "cam/Zq9realmonitor?channel=1&subtype=0",
        "WHOLE": f"rtsp://{server.host}/Zq9%20a/b?key=Zq9",
    }
    base = f"rtsp://{server.host}"
    uris = [f"{base}/a_${{PLAIN}}", f"{base}/pin/${{SHORT}}", f"{base}/${{REST}}", "${WHOLE}"]
    worker = site.start(
        tables("camera", *({"name": f"{n}", "uri": uri} for n, uri in enumerate(uris))), env=values
    )
    worker.await_log(" is down", len(uris))
    wanted = {f"{base}/a_{values['PLAIN']}", f"{base}/pin/Zq9", f"{base}/{values['REST']}", values["WHOLE"]}
    assert {target for target, _ in server.requests} == wanted
    assert "Zq9" not in all_that_is_shown(worker, site.folder)


def test_errors_name_the_variable_in_place_of_its_value(site, sluice, server):
    camera = tables("camera", {"name": "a", "uri": f"rtsp://{server.host}/"})
    wrong = tables("stage", {"element": "detect", "model": "${FOLDER}/absent.onnx"}) + camera
    env = {"FOLDER": "Zq9-folder"}
    for flags in (["--check"], ["--listen", "127.0.0.1:0"]):
        error = sluice("run", site.write(wrong), *flags, env=env, status=1).stderr
        assert "${FOLDER}/absent.onnx" in error and "Zq9" not in error
    worker = site.start(camera, env=env)
    site.write(wrong)
    worker.process.send_signal(signal.SIGHUP)
    wait_for(lambda: b"${FOLDER}/absent.onnx" in worker.get("/status")[1])
    assert "Zq9" not in all_that_is_shown(worker, site.folder)
