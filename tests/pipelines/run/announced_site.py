"""A site that announces itself to Home Assistant, and a subscriber that reads its topics as that would."""

import json
import signal
import subprocess
import time

import cv2
import numpy as np

from pipelines.run.recording.footage import DETECTOR, EVERYWHERE, Webcam, scene
from worker import tables

LINE = {"points": [[0.5, 1], [0.5, 0]]}  # "in" is to the right


class Doorway(Webcam):
    """Its visitor stands `shift` pixels right of the middle."""

    shift = 0

    def next_picture(self):
        return cv2.imencode(".jpg", np.roll(scene(0, self.visitor), self.shift, 1)[..., ::-1])[1].tobytes()


class AnnouncedSite:
    """`cameras` gives each camera's zones and lines, by name. They all look at the doorway."""

    def __init__(self, site, broker, doorway):
        self.site, self.broker, self.doorway = site, broker, doorway
        self.cameras, self.worker = {}, None

    def parts(self):
        yield tables("stage", DETECTOR, {"element": "track", "max-age": 1, "still-age": 0})
        yield tables("output", {"uri": self.broker.uri, "home-assistant": True, "drain-timeout": 0})
        for camera, (zones, lines) in self.cameras.items():
            yield tables("camera", {"name": camera, "uri": f"{self.doorway.address}/mjpeg"})
            yield tables("camera.zone", *(EVERYWHERE | {"name": name} for name in zones))
            yield tables("camera.line", *(LINE | {"name": name} for name in lines))

    def start(self):
        self.worker = self.site.start(*self.parts())

    def reload(self):
        self.site.arguments(self.parts())
        self.worker.process.send_signal(signal.SIGHUP)

    def walk_in(self, camera):
        """The visitor comes, and crosses the lines, no faster than the camera is analysed."""
        for shift in range(-24, 25, 8):
            self.doorway.shift, self.doorway.visitor = shift, True
            self.worker.await_results(camera, 2)


class Home:
    """What is shown. `states()` gives each entity's state by the names of its device and of itself."""

    def expect(self, wanted):
        deadline = time.monotonic() + 60
        while (shown := self.states()) != wanted:
            assert time.monotonic() < deadline, sorted(shown.items() ^ wanted.items())
            time.sleep(0.05)


class Subscriber(Home):
    def __init__(self, broker):
        self.broker, self.path = broker, broker.folder / "topics"
        self.open()

    def open(self):
        command = f"mosquitto_sub -h 127.0.0.1 -p {self.broker.port} -t homeassistant/# -t sluice-status/#"
        with self.path.open("w") as output:
            self.process = subprocess.Popen([*command.split(), "-F", "%t\t%x"], stdout=output)

    def close(self):
        self.process.kill()
        self.process.wait()

    def restart(self):
        """It then knows only what the broker has retained."""
        self.close()
        self.open()

    def topics(self):
        latest = dict(line.split("\t") for line in self.path.read_text().split("\n")[:-1])
        return {topic: bytes.fromhex(payload) for topic, payload in latest.items() if payload}

    def entities(self):
        topics = self.topics()
        configs = [json.loads(text) for topic, text in topics.items() if topic.startswith("homeassistant/")]
        return topics, {(config["device"]["name"], config["name"]): config for config in configs}

    def states(self):
        topics, configs = self.entities()

        def state(config):
            for rule in config["availability"]:
                if topics.get(rule["topic"]) != rule.get("payload_available", "online").encode():
                    return "unavailable"
            if "image_topic" in config:
                return "picture" if config["image_topic"] in topics else "unknown"
            return topics.get(config["state_topic"], b"unknown").decode().lower()

        return {key: state(config) for key, config in configs.items()}

    def picture(self, camera):
        topics, configs = self.entities()
        config = configs[camera, "Last event"]
        return config["content_type"], topics[config["image_topic"]]
