"""A running `sluice run`, as its tests and its benchmark see it."""

import http.client
import json
import re
import subprocess
import time
import urllib.parse
from collections.abc import Callable
from pathlib import Path
from typing import Any

Sample = tuple[str, dict[str, str], float]


def wait_for(condition: Callable[[], object], seconds: float = 60) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(seconds / 3000)


def tables(header: str, *entries: dict[str, Any]) -> str:
    """TOML for [[header]] tables. These values are spelt as in JSON."""
    return "".join(
        f"[[{header}]]\n"
        + "".join(f"{key} = {json.dumps(value, default=str)}\n" for key, value in entry.items())
        for entry in entries
    )


def total(samples: list[Sample], name: str, **wanted: str) -> float:
    """The sum of a metric's samples that have these labels."""
    return sum(
        value for metric, labels, value in samples if metric == name and wanted.items() <= labels.items()
    )


def read_records(path: Path, stream: str | None = None) -> list[Any]:
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [record for record in map(json.loads, lines) if stream in (None, record["stream"])]


class Worker:
    """`process` was started with `--listen 127.0.0.1:0`, and writes its standard error to `log_path`."""

    def __init__(self, process: "subprocess.Popen[str]", log_path: Path, token: str = "") -> None:
        self.process, self.log_path, self.token = process, log_path, token
        self.await_log("Cameras: ")
        self.port = int(re.findall(r"page is at http://127.0.0.1:(\d+)/", self.log())[0])

    def log(self) -> str:
        return self.log_path.read_text()

    def await_log(self, text: str, count: int = 1) -> None:
        wait_for(lambda: self.log().count(text) >= count or self.process.poll() is not None)
        assert self.log().count(text) >= count, self.log()

    def get(self, path: str, headers: dict[str, str] | None = None) -> tuple[int, bytes]:
        """With the token, unless `headers` are given."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        usual = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        try:
            connection.request("GET", path, headers=usual if headers is None else headers)
            response = connection.getresponse()
            return response.status, response.read()
        finally:
            connection.close()

    def call(self, method: str, path: str, body: object = None, **headers: str) -> tuple[int, Any]:
        """A request to the API, with the token. Gives the status, and the JSON if there is any."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        sent = {name.replace("_", "-"): value for name, value in headers.items()}
        if self.token:
            sent.setdefault("Authorization", f"Bearer {self.token}")
        try:
            connection.request(method, f"/api/v1/{path}", None if body is None else json.dumps(body), sent)
            response = connection.getresponse()
            return response.status, json.loads(response.read() or "null")
        finally:
            connection.close()

    def ask(self, what: str, **query: object) -> Any:
        """The list of "events", "tracks", "counts", "cameras" or "recordings"."""
        status, answer = self.call("GET", f"{what}?{urllib.parse.urlencode(query, doseq=True)}")
        assert status == 200, answer
        return answer[what]

    def metrics(self) -> list[Sample]:
        samples = re.findall(r"^(\w+)(.*) (\S+)$", self.get("/metrics")[1].decode(), re.MULTILINE)
        label = re.compile(r'(\w+)=("(?:[^"\\]|\\.)*")')
        return [
            (name, {key: json.loads(text) for key, text in label.findall(labels)}, float(value))
            for name, labels, value in samples
        ]

    def value(self, name: str, **labels: str) -> float:
        return total(self.metrics(), name, **labels)

    def await_results(self, camera: str, count: int, seconds: float = 60) -> None:
        wanted = self.value("sluice_results_total", camera=camera) + count
        wait_for(lambda: self.value("sluice_results_total", camera=camera) >= wanted, seconds)

    def usage(self) -> list[float]:
        """Resident MB, threads and descriptors. Pages of files, which the kernel may drop, are left out."""
        samples, status = self.metrics(), Path(f"/proc/{self.process.pid}/status").read_text()
        memory = int(re.findall(r"RssAnon:\s*(\d+)", status)[0]) * 1024 / 1e6
        return [memory, total(samples, "process_threads"), total(samples, "process_open_fds")]

    def stop(self) -> None:
        self.process.terminate()
        assert self.process.wait(timeout=60) == 0 and "CRITICAL" not in self.log(), self.log()
