"""A real Kubernetes control plane on loopback, and a stand-in for the part that needs containers."""

import base64
import json
import os
import re
import signal
import ssl
import subprocess
import urllib.error
import urllib.request

from elements.publish.servers import free_port, make_certificate, wait_for

NAMESPACE = "cameras"


def fetch(url, token=None, tls=None, **request):
    """The status and the body; the status is None if nothing listens yet."""
    headers = request.pop("headers", {}) | ({"Authorization": f"Bearer {token}"} if token else {})
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls)
    )
    try:
        with opener.open(urllib.request.Request(url, headers=headers, **request), timeout=60) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()
    except OSError:
        return None, ""


class Cluster:
    """etcd, the API server and the StatefulSet controller. Their clients get an environment of their own, so
    that they can find no other cluster."""

    def __init__(self, tools, folder, stack):
        self.tools, self.folder, self.stack = tools, folder, stack
        self.token = os.urandom(16).hex()
        port, store, peers = (free_port() for _ in range(3))
        store, peers = f"http://127.0.0.1:{store}", f"http://127.0.0.1:{peers}"
        self.url = f"https://127.0.0.1:{port}"
        certificate, key = make_certificate(folder, "api")
        self.tls = ssl.create_default_context(cafile=certificate)
        (folder / "users").write_text(f"{self.token},admin,admin,system:masters\n")
        self.kubeconfig = folder / "kubeconfig"
        self.kubeconfig.write_text(
            json.dumps(
                {
                    "clusters": [
                        {
                            "name": "test",
                            "cluster": {"server": self.url, "certificate-authority": str(certificate)},
                        }
                    ],
                    "users": [{"name": "test", "user": {"token": self.token}}],
                    "contexts": [
                        {
                            "name": "test",
                            "context": {"cluster": "test", "user": "test", "namespace": NAMESPACE},
                        }
                    ],
                    "current-context": "test",
                }
            )
        )
        self.env = {"HOME": str(folder), "KUBECONFIG": str(self.kubeconfig)}
        self.start(
            "etcd",
            {
                "data-dir": folder / "etcd",
                "listen-client-urls": store,
                "advertise-client-urls": store,
                "listen-peer-urls": peers,
                "initial-advertise-peer-urls": peers,
                "initial-cluster": f"default={peers}",
            },
        )
        wait_for(lambda: fetch(f"{store}/health")[0] == 200)
        self.start(
            "kube-apiserver",
            {
                "etcd-servers": store,
                "bind-address": "127.0.0.1",
                "advertise-address": "127.0.0.1",
                "secure-port": port,
                "endpoint-reconciler-type": "none",
                "service-cluster-ip-range": "10.96.0.0/24",
                "tls-cert-file": certificate,
                "tls-private-key-file": key,
                "token-auth-file": folder / "users",
                "authorization-mode": "RBAC",
                "service-account-issuer": self.url,
                "service-account-key-file": certificate,
                "service-account-signing-key-file": key,
            },
        )
        wait_for(lambda: fetch(f"{self.url}/readyz", self.token, self.tls)[0] == 200, seconds=300)
        self.start(
            "kube-controller-manager",
            {
                "kubeconfig": self.kubeconfig,
                "controllers": "statefulset,job,serviceaccount",
                "leader-elect": "false",
                "secure-port": 0,
            },
        )
        strictest = {"pod-security.kubernetes.io/enforce": "restricted"}
        self.call("/api/v1/namespaces", {"metadata": {"name": NAMESPACE, "labels": strictest}})

    def start(self, program, flags):
        with (self.folder / f"{program}.log").open("w") as log:
            command = [self.tools / program, *(f"--{name}={value}" for name, value in flags.items())]
            process = subprocess.Popen(command, env=self.env, stdout=log, stderr=log)
        self.stack.callback(process.wait)
        self.stack.callback(process.kill)

    def call(self, path, body=None, method=None):
        """A relative path is of the core API in the namespace."""
        path = path if path.startswith("/") else f"/api/v1/namespaces/{NAMESPACE}/{path}"
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        data = body and json.dumps(body).encode()
        status, text = fetch(
            self.url + path, self.token, self.tls, data=data, method=method, headers={"Content-Type": kind}
        )
        assert status in (200, 201), text
        return json.loads(text)

    def secret(self, name):
        return {
            key: base64.b64decode(value).decode()
            for key, value in self.call(f"secrets/{name}")["data"].items()
        }

    def helm(self, *words, status=0):
        command = [self.tools / "helm", f"--kubeconfig={self.kubeconfig}", *words]
        result = subprocess.run(command, env=self.env, capture_output=True, text=True, timeout=300)
        assert result.returncode == status, result.stdout + result.stderr
        return result.stdout + result.stderr


class Worker:
    """A pod's command as a process. Folders stand in for its mounts, and a loopback port for its address."""

    def __init__(self, cluster, pod, env):
        self.name = pod["metadata"]["name"]
        (self.container,) = pod["spec"]["containers"]
        self.folder = cluster.folder / pod["metadata"]["uid"]
        self.folder.mkdir()
        volumes = {volume["name"]: volume for volume in pod["spec"]["volumes"]}
        mounts = {mount["mountPath"]: volumes[mount["name"]] for mount in self.container["volumeMounts"]}
        self.places = {
            path: cluster.folder / volume["persistentVolumeClaim"]["claimName"]
            if "persistentVolumeClaim" in volume
            else self.folder / volume["name"]
            for path, volume in mounts.items()
        }
        for path, volume in mounts.items():
            self.fill(cluster, self.places[path], volume)

        self.env = self.variables(cluster)
        (port,) = (port["containerPort"] for port in self.container["ports"])
        self.address = f"127.0.0.1:{free_port()}"
        words = [
            re.sub(r"\$\((\w+)\)", lambda name: self.env[name[1]], self.outside(word))
            for word in self.container["command"] + self.container["args"]
        ]
        words[words.index(f"--listen=0.0.0.0:{port}")] = f"--listen={self.address}"
        with (self.folder / "log").open("w") as log:
            self.process = subprocess.Popen(words, env=env | self.env, stdout=log, stderr=log)
        cluster.stack.callback(self.process.wait)
        cluster.stack.callback(self.process.kill)

    def outside(self, text):
        paths = "|".join(map(re.escape, self.places))
        return re.sub(rf"(?<![\w/])({paths})\b", lambda path: str(self.places[path[0]]), text)

    def fill(self, cluster, folder, volume):
        folder.mkdir(exist_ok=True)
        files = {}
        if "configMap" in volume:
            files = cluster.call(f"configmaps/{volume['configMap']['name']}")["data"]
        if "secret" in volume:
            files = cluster.secret(volume["secret"]["secretName"])
        for name, text in files.items():
            (folder / name).write_text(self.outside(text))

    def variables(self, cluster):
        env = {}
        for source in self.container.get("envFrom", []):
            env |= cluster.secret(source["secretRef"]["name"])
        for variable in self.container["env"]:
            match variable:
                case {"value": value}:
                    env[variable["name"]] = self.outside(value)
                case {"valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}:
                    env[variable["name"]] = self.name
                case {"valueFrom": {"secretKeyRef": {"name": name, "key": key}}}:
                    env[variable["name"]] = cluster.secret(name)[key]
        return env

    def log(self):
        return (self.folder / "log").read_text()

    def get(self, path, token=None):
        assert self.process.poll() is None, self.log()
        return fetch(f"http://{self.address}{path}", token)

    def passes_probes(self):
        probes = [self.container[f"{kind}Probe"]["httpGet"] for kind in ("startup", "readiness", "liveness")]
        assert {probe["port"] for probe in probes} == {port["name"] for port in self.container["ports"]}
        return all(self.get(probe["path"])[0] == 200 for probe in probes)

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait(timeout=120) == 0, self.log()


class Kubelet:
    """Runs the pods that the controller makes, and tells it when they are ready."""

    def __init__(self, cluster, env):
        self.cluster, self.env, self.workers = cluster, env, {}

    def roll_out(self, name):
        """Gives the workers, once the StatefulSet has replaced all that it wants to."""
        wait_for(lambda: self.step(name), seconds=300)
        return sorted(self.workers.values(), key=lambda worker: worker.name)

    def step(self, name):
        group = self.cluster.call(f"/apis/apps/v1/namespaces/{NAMESPACE}/statefulsets/{name}")
        found = self.cluster.call("pods")["items"]
        pods = {pod["metadata"]["uid"]: pod for pod in found if "deletionTimestamp" not in pod["metadata"]}
        for gone in self.workers.keys() - pods.keys():
            self.workers.pop(gone).stop()
        finished = 0
        for uid, pod in pods.items():
            if uid not in self.workers:
                self.workers[uid] = Worker(self.cluster, pod, self.env)
            if pod["status"]["phase"] == "Running":
                finished += pod["metadata"]["labels"]["controller-revision-hash"] == group["status"].get(
                    "updateRevision"
                )
            elif self.workers[uid].passes_probes():
                ready = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
                self.cluster.call(f"pods/{pod['metadata']['name']}/status", {"status": ready}, "PATCH")
        current = group["status"].get("observedGeneration") == group["metadata"]["generation"]
        return current and finished == len(pods) == group["spec"]["replicas"]
