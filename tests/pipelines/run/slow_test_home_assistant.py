"""Our entities in the real Home Assistant. scripts/test-home-assistant runs this."""

import contextlib
import json
import os
import subprocess
from pathlib import Path

import pytest

from elements.publish.servers import wait_for
from pipelines.run import test_home_assistant as quick
from pipelines.run.announced_site import Home
from pipelines.run.test_home_assistant import DOOR, SHOP, TILL, entities

broker, shop = quick.broker, quick.shop
test_entities_follow_a_visitor_and_outlive_failures = (
    quick.test_entities_follow_a_visitor_and_outlive_failures
)
test_what_is_removed_disappears = quick.test_what_is_removed_disappears


class HomeAssistant(Home):
    def __init__(self, folder, port):
        folder.mkdir()
        (folder / "configuration.yaml").touch()
        self.log = folder / "log.txt"
        script = Path(__file__).with_name("home_assistant_core.py")
        self.command = [os.environ["HOME_ASSISTANT_PYTHON"], "-I", script, folder, str(port)]
        self.open()

    def open(self):
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                self.command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, text=True
            )
        self.report()

    def close(self):
        self.process.communicate(timeout=120)

    def restart(self):
        self.close()
        self.open()

    def report(self):
        print(file=self.process.stdin, flush=True)
        line = self.process.stdout.readline()
        assert line, self.log.read_text()
        return json.loads(line)

    def entities(self):
        found = self.report()["entities"]
        named = {(entity["device"], entity["name"]): entity for entity in found}
        assert len(named) == len(found), found
        return named

    def states(self):
        return {key: entity["state"] for key, entity in self.entities().items()}

    def expect(self, wanted):
        super().expect(wanted)
        wait_for(lambda: self.report()["devices"] == sorted({device for device, _ in wanted}))

    def picture(self, camera):
        entity = self.entities()[camera, "Last event"]
        return entity["type"], bytes.fromhex(entity["bytes"])


@pytest.fixture
def home(tmp_path, broker):
    with contextlib.closing(HomeAssistant(tmp_path / "home", broker.port)) as running:
        wait_for(lambda: b"homeassistant/status\tonline" in (broker.folder / "received").read_bytes())
        yield running
    # It may complain only of the broker's absence.
    lines = running.log.read_text().splitlines()
    assert [line for line in lines if "components.mqtt.client" not in line] == []


def test_entities_have_our_names_and_keep_their_ids(shop, home):
    shop.cameras = {SHOP: ([TILL], [DOOR]), "Yard": (["Gate"], [])}
    shop.start()
    home.expect(entities(shop))
    shown = home.entities()
    for (device, name), entity in shown.items():
        assert entity["attributes"]["friendly_name"] == f"{device} {name}"
    assert shown["Yard", "Gate in"]["id"] == "sensor.yard_gate_in"
    assert shown["Yard", "Gate in"]["attributes"]["state_class"] == "total_increasing"
    assert shown["Yard", "Gate occupancy"]["attributes"]["device_class"] == "occupancy"

    shop.worker.stop()
    home.expect(dict.fromkeys(shown, "unavailable"))
    shop.start()
    home.expect(entities(shop))
    assert {key: entity["id"] for key, entity in home.entities().items()} == {
        key: entity["id"] for key, entity in shown.items()
    }


def test_a_running_home_assistant_follows_the_brokers_restart(shop, home, broker):
    shop.cameras = {SHOP: ([TILL], [DOOR])}
    shop.start()
    home.expect(entities(shop))
    broker.down()
    home.expect(dict.fromkeys(entities(shop), "unavailable"))
    shop.walk_in(SHOP)
    (broker.folder / "mosquitto.db").unlink()
    broker.up()
    home.expect(entities(shop, 1))
