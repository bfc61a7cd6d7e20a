"""The files in pipelines/deploy."""

import contextlib
import json
import os
import re
import subprocess
import tomllib
from pathlib import Path

import pytest
import yaml

from elements.marker_model import write_marker
from elements.publish.servers import Mosquitto, wait_for
from pipelines.deploy.cluster import NAMESPACE, Cluster, Kubelet

ROOT = Path(__file__).parents[3]
CHART = ROOT / "pipelines/deploy/helm/sluice"
IMAGE = "--set=image.repository=example.invalid/sluice"
PASSWORD = "s3cr@t:word"
SETTINGS = """version = 1

[[stage]]
element = "detect"
model = "/models/marker.onnx"

[[output]]
uri = "{broker}"
username = "edge"
password-file = "/secrets/broker/password"
drain-timeout = 0
"""


def test_systemd_accepts_the_unit(build_dir, sluice_path, tmp_path):
    # systemd-analyze wants the program to be there.
    text = (build_dir / "pipelines/deploy/sluice.service").read_text()
    text, count = re.subn(r"^ExecStart=/\S+/sluice ", f'ExecStart="{sluice_path}" ', text, flags=re.M)
    assert count == 1
    unit = tmp_path / "sluice.service"
    unit.write_text(text)
    result = subprocess.run(
        ["systemd-analyze", "verify", "--recursive-errors=no", unit], capture_output=True, text=True
    )
    assert (result.returncode, result.stdout + result.stderr) == (0, "")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    tools = ROOT / ".cache/kubernetes/bin"
    if not tools.exists():
        pytest.skip("the Kubernetes tools are missing: scripts/test installs them if it finds micromamba")
    with contextlib.ExitStack() as stack:
        yield Cluster(tools, tmp_path_factory.mktemp("cluster"), stack)


@pytest.fixture
def camera_port():
    command = ["/usr/bin/python3", ROOT / "tests/elements/source/rtsp_camera.py", "admin", PASSWORD]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as camera:
        port = int(camera.stdout.readline())
        print("up 64 48", file=camera.stdin, flush=True)
        assert camera.stdout.readline() == "done\n"
        yield port
        camera.kill()


@pytest.fixture
def broker(tmp_path):
    subprocess.run(["mosquitto_passwd", "-c", "-b", tmp_path / "users", "edge", PASSWORD], check=True)
    with contextlib.closing(Mosquitto(tmp_path, f"password_file {tmp_path}/users")) as running:
        yield running


def metric(worker, name):
    """The lines of one metric, as its first label's value and the number."""
    status, text = worker.get("/metrics", worker.env["SLUICE_TOKEN"])
    assert status == 200
    lines = re.findall(rf'^{name}{{\w+=("(?:[^"\\]|\\.)*").*}} (\S+)$', text, re.M)
    return [(json.loads(label), float(value)) for label, value in lines]


def cameras_of(worker):
    wait_for(lambda: all(count > 0 for _, count in metric(worker, "sluice_results_total")))
    return [name for name, _ in metric(worker, "sluice_results_total")]


def test_every_camera_is_served_exactly_once(cluster, camera_port, broker, sluice_path, gst_env, tmp_path):
    cluster.call("secrets", {"metadata": {"name": "cameras"}, "stringData": {"CAMERA_PASSWORD": PASSWORD}})
    cluster.call("secrets", {"metadata": {"name": "broker"}, "stringData": {"password": PASSWORD}})
    (cluster.folder / "models").mkdir()
    write_marker(cluster.folder / "models/marker.onnx")
    kubelet = Kubelet(cluster, gst_env | {"PATH": f"{sluice_path.parent}:{os.defpath}"})

    def deploy(names, count):
        uri = f"rtsp://admin:${{CAMERA_PASSWORD}}@127.0.0.1:{camera_port}/camera"
        cameras = "".join(
            f'[[camera]]\nname = {json.dumps(name)}\nuri = "{uri}"\nlatency = 20\n' for name in names
        )
        (tmp_path / "sluice.toml").write_text(SETTINGS.format(broker=broker.uri) + cameras)
        values = f"workers={count},envSecrets={{cameras}},fileSecrets={{broker}}"
        values += ",models.persistentVolumeClaim.claimName=models"
        cluster.helm(
            "upgrade",
            "--install",
            "yard",
            CHART,
            IMAGE,
            f"--set={values}",
            f"--set-file=config={tmp_path}/sluice.toml",
        )
        workers = kubelet.roll_out("sluice-yard")
        assert [worker.name for worker in workers] == [f"sluice-yard-{index}" for index in range(count)]
        served = [(name, worker.name) for worker in workers for name in cameras_of(worker)]
        assert sorted(name for name, _ in served) == sorted(names)
        return workers, dict(served)

    def senders():
        """By camera: the processes whose records of it have reached the broker, in order of arrival."""
        runs = {}
        for _, record in broker.messages():
            runs.setdefault(record["stream"], {})[record["id"].partition(".")[0]] = None
        return {name: list(found) for name, found in runs.items()}

    names = ['<b>"a/#+" ! x', "{{ .Values }}: $(HOME) # é", *(f"camera-{index}" for index in range(6))]
    workers, first = deploy(names, 2)
    assert len(set(first.values())) == 2
    wait_for(lambda: senders().keys() == set(names))
    assert len({(first[name], *runs) for name, runs in senders().items()}) == 2
    assert all(len(runs) == 1 for runs in senders().values())
    token = cluster.secret("sluice-yard")["token"]
    assert [workers[0].get("/", key)[0] for key in (None, token)] == [401, 200]
    assert len(cluster.call("persistentvolumeclaims")["items"]) == 2

    # Records that wait for the broker outlive their pod.
    broker.down()
    wait_for(lambda: all(metric(worker, "sluice_output_spooled_records")[0][1] > 50 for worker in workers))
    reached = {
        name: count - 1 for worker in workers for name, count in metric(worker, "sluice_results_total")
    }
    earlier = senders()

    workers, second = deploy([*names, "added"], 3)
    moved = {name for name in names if second[name] != first[name]}
    assert {second[name] for name in moved} == {"sluice-yard-2"}
    assert len(moved) <= len(names) / 2
    assert cluster.secret("sluice-yard")["token"] == token

    broker.up()
    wanted = {(name, earlier[name][0], frame) for name in names for frame in range(int(reached[name]))}
    wait_for(
        lambda: wanted <= {(r["stream"], r["id"].partition(".")[0], r["frame"]) for _, r in broker.messages()}
    )
    for worker in workers:
        worker.stop()
        assert "s3cr" not in worker.log()


def test_the_server_accepts_the_other_values(cluster, tmp_path):
    config = '\ufeff  version = 1\r\n\r\n[[camera]]\r\n\tname = "a"\r\nuri = "a.mp4"'
    (tmp_path / "sluice.toml").write_bytes(config.encode())
    values = {
        "image": {"tag": "1.0"},
        "imagePullSecrets": [{"name": "registry"}],
        "tokenSecret": "mine",
        "listen": {"host": "[::]", "port": 9000, "tls": True},
        "state": {"persistent": False},
        "podAnnotations": {"a": "1"},
        "nodeSelector": {"site": "north"},
        "tolerations": [{"operator": "Exists"}],
    }
    (tmp_path / "values.json").write_text(json.dumps(values))
    common = [CHART, IMAGE, f"--values={tmp_path}/values.json", f"--set-file=config={tmp_path}/sluice.toml"]
    cluster.helm("lint", "--strict", *common)
    cluster.helm("install", "7" * 53, "--namespace=default", *common)
    (pod,) = wait_for(lambda: cluster.call("/api/v1/namespaces/default/pods")["items"])
    assert "--listen=[::]:9000" in pod["spec"]["containers"][0]["args"]
    for kind in ("startup", "readiness", "liveness"):
        assert pod["spec"]["containers"][0][f"{kind}Probe"]["httpGet"]["scheme"] == "HTTPS"
    assert pod["spec"]["nodeSelector"] == values["nodeSelector"]
    assert all("persistentVolumeClaim" not in volume for volume in pod["spec"]["volumes"])
    stored = cluster.call(f"/api/v1/namespaces/default/configmaps/{pod['spec']['subdomain']}")["data"]
    assert tomllib.loads(stored["sluice.toml"]) == tomllib.loads(config[1:])


def test_the_indexed_jobs_pods_share_an_archive(cluster, sluice, gst_env, tmp_path):
    job = yaml.safe_load((CHART.parents[1] / "process-job.yaml").read_text())
    job["spec"]["template"]["spec"]["containers"][0]["image"] = "example.invalid/sluice"
    cluster.call(f"/apis/batch/v1/namespaces/{NAMESPACE}/jobs?fieldValidation=Strict", job)
    places = {"/archive": "in", "/results": "out", "yolox-nano": write_marker(tmp_path / "marker.onnx").name}
    (tmp_path / "in").mkdir()
    for number in range(9):
        (tmp_path / f"in/{number}.pgm").write_bytes(b"P5 8 8 255\n" + bytes(64))

    def pods():
        found = cluster.call("pods?labelSelector=job-name%3Dsluice-process")["items"]
        return found if len(found) == 4 else None

    for pod in wait_for(pods):
        (container,) = pod["spec"]["containers"]
        annotation = container["env"][0]["valueFrom"]["fieldRef"]["fieldPath"].split("'")[1]
        line = " ".join(container["args"]).replace("$(INDEX)", pod["metadata"]["annotations"][annotation])
        for place, here in places.items():
            line = line.replace(place, here)
        assert "had been done" not in sluice(*line.split(), cwd=tmp_path, env=gst_env).stdout
    assert len(list(tmp_path.glob("out/?.jsonl"))) == 9
    cluster.call(
        f"/apis/batch/v1/namespaces/{NAMESPACE}/jobs/sluice-process?propagationPolicy=Background",
        method="DELETE",
    )


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([IMAGE], "--set-file config="),
        (["--set=config=x"], "--set image.repository="),
        ([IMAGE, "--set=config=x,workers=0"], "workers"),
        ([IMAGE, "--set=config=x,replicas=3"], "replicas"),
    ],
)
def test_wrong_values_are_refused(cluster, words, cause):
    assert cause in cluster.helm("install", "wrong", f"--namespace={NAMESPACE}", CHART, *words, status=1)


def test_the_chart_has_the_projects_version(sluice):
    assert f"\nappVersion: {sluice('--version').stdout.strip()}\n" in (CHART / "Chart.yaml").read_text()
