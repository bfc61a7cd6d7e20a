"""Home Assistant's topics, on mosquitto. slow_test_home_assistant.py puts the same to Home Assistant."""

import contextlib
import re
import socket
import sqlite3
import threading

import cv2
import numpy as np
import pytest

from elements.publish.servers import Mosquitto, serving, wait_for
from pipelines.run.announced_site import AnnouncedSite, Doorway, Subscriber
from pipelines.run.recording.conftest import Site
from pipelines.run.recording.footage import HEIGHT, WIDTH

SHOP = "<b>\"Shop\"/+/# {{ 1 + 1 }} 'é'"
TILL, DOOR = "=till/# {% if x %}", "~/door\\+"


@pytest.fixture
def broker(tmp_path, request):
    (tmp_path / "acl").write_text("topic sluice/#\n")
    settings = "allow_anonymous true\n" + getattr(request, "param", "").format(folder=tmp_path)
    with contextlib.closing(Mosquitto(tmp_path, settings)) as running:
        yield running


@pytest.fixture
def home(broker):
    with contextlib.closing(Subscriber(broker)) as subscriber:
        yield subscriber


@pytest.fixture
def shop(tmp_path, sluice, sluice_path, spawn, broker):
    with Doorway() as doorway:
        yield AnnouncedSite(Site(tmp_path, sluice, sluice_path, spawn), broker, doorway)
        doorway.down = True
        doorway.shutdown()


def entities(shop, came=0, left=0, up=True):
    """All that must be shown after so many visitors."""
    count, occupancy = (str(came - left), "on" if came > left else "off") if up else ["unavailable"] * 2
    wanted = {}
    for camera, (zones, lines) in shop.cameras.items():
        own = {"Connection": "on" if up else "off", "Occupancy": occupancy, "Objects": count}
        own["Last event"] = "picture" if came else "unknown"
        for zone in zones:
            own |= {f"{zone} in": str(came), f"{zone} out": str(left)}
            own |= {f"{zone} inside": count, f"{zone} occupancy": occupancy}
        for line in lines:
            own |= {f"{line} in": str(came), f"{line} out": "0"}
        wanted |= {(camera, name): state for name, state in own.items()}
    return wanted


def test_entities_follow_a_visitor_and_outlive_failures(shop, home, broker):
    shop.cameras = {SHOP: ([TILL], [DOOR])}
    shop.start()
    home.expect(entities(shop))
    shop.walk_in(SHOP)
    home.expect(entities(shop, 1))
    kind, jpeg = home.picture(SHOP)
    picture = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR)
    assert (kind, jpeg[:3], picture.shape) == ("image/jpeg", b"\xff\xd8\xff", (HEIGHT, WIDTH, 3))
    shop.doorway.visitor = False
    home.expect(entities(shop, 1, 1))

    shop.doorway.down = True
    home.expect(entities(shop, 1, 1, up=False))
    shop.doorway.down = False
    home.expect(entities(shop, 1, 1))

    # It comes back with nothing retained.
    broker.down()
    (broker.folder / "mosquitto.db").unlink()
    broker.up()
    home.restart()
    home.expect(entities(shop, 1, 1))

    shop.worker.process.kill()
    shop.worker.process.wait()
    home.expect(dict.fromkeys(entities(shop), "unavailable"))
    shop.start()
    home.expect(entities(shop, 1, 1))
    shop.walk_in(SHOP)
    home.expect(entities(shop, 2, 1))


def test_what_is_removed_disappears(shop, home):
    shop.cameras = {SHOP: ([TILL, "a", "b"], [DOOR]), "#": ([], []), "+" * 256: (["x" * 200], [])}
    shop.start()
    home.expect(entities(shop))
    shop.cameras = {SHOP: ([TILL, "a"], [DOOR]), "#": ([], [])}
    shop.reload()
    home.expect(entities(shop))

    shop.worker.stop()
    home.expect(dict.fromkeys(entities(shop), "unavailable"))
    shop.cameras = {SHOP: ([DOOR], [TILL])}
    shop.start()
    home.expect(entities(shop))
    home.restart()
    home.expect(entities(shop))


def test_an_edit_is_no_outage_and_totals_never_fall(shop, home):
    shop.cameras = {SHOP: ([TILL], [])}
    shop.start()
    shop.walk_in(SHOP)
    shop.doorway.visitor = False
    home.expect(entities(shop, 1, 1))
    known = len(home.path.read_text())
    for number in range(3):
        shop.cameras = {SHOP: ([TILL, f"new {number}"], [])}
        shop.reload()
        shop.worker.await_results(SHOP, 3)
    assert f"/up\t{b'OFF'.hex()}" not in home.path.read_text()[known:].lower()

    shop.worker.stop()
    with contextlib.closing(sqlite3.connect(shop.site.state / "history.db")) as history:
        history.execute("PRAGMA user_version = 99")
    shop.cameras = {SHOP: ([TILL], [])}
    shop.start()
    home.expect(entities(shop, 1, 1))


def test_no_old_state_is_shown_as_available(shop, home):
    shop.cameras = {f"camera {number}": ([], []) for number in range(6)}
    shop.start()
    wait_for(lambda: b"online" in home.topics().values())
    shop.worker.stop()
    home.expect(dict.fromkeys(entities(shop), "unavailable"))
    known = len(home.path.read_text())
    shop.start()
    wait_for(lambda: b"online" in home.topics().values())
    before, _, _ = home.path.read_text()[known:].partition("/availability\t")
    assert len(set(re.findall(r"^(sluice-status/\S+)\t", before, re.M))) == 3 * len(shop.cameras)


def test_a_damaged_memo_is_named_and_kept(shop):
    memo = shop.site.state / "home-assistant.txt"
    memo.parent.mkdir()
    memo.write_text("my/#notes\n")
    shop.cameras = {SHOP: ([], [])}
    shop.start()
    shop.worker.await_log("home-assistant.txt is damaged")
    assert memo.read_text() == "my/#notes\n"


def test_the_memo_is_written_once_it_can_be(shop, home):
    shop.cameras = {SHOP: ([TILL], [])}
    shop.start()
    home.expect(entities(shop))
    memo = shop.site.state / "home-assistant.txt"
    memo.unlink()
    memo.mkdir()
    shop.cameras = {SHOP: ([TILL], [DOOR])}
    shop.reload()
    home.expect(entities(shop))
    shop.worker.await_log("may keep old entities")
    memo.rmdir()
    wait_for(memo.is_file)
    shop.worker.stop()
    shop.cameras = {"other": ([], [])}
    shop.start()
    home.expect(entities(shop))


@pytest.mark.parametrize("broker", ["max_packet_size 1200"], indirect=True)
def test_a_snapshot_over_the_brokers_limit_costs_nothing_else(shop, home):
    shop.cameras = {"a": (["b"], [])}
    shop.doorway.visitor = True
    shop.start()
    shop.worker.await_log("/snapshot: a record is larger than the broker allows")
    home.expect(entities(shop, 1) | {("a", "Last event"): "unknown"})


@pytest.mark.parametrize("broker", ["acl_file {folder}/acl"], indirect=True)
def test_forbidden_topics_are_reported(shop):
    shop.cameras = {"a": ([], [])}
    shop.start()
    shop.worker.await_log("take homeassistant/")


def test_a_broker_that_knows_only_version_3(shop, home, broker):
    def copy(source, target):
        with contextlib.suppress(OSError):
            while piece := source.recv(65536):
                target.sendall(piece)

    def gate(client):
        if b"MQTT\5" in client.recv(64, socket.MSG_PEEK):
            return
        with socket.create_connection(("127.0.0.1", broker.port)) as server:
            threading.Thread(target=copy, args=(server, client), daemon=True).start()
            copy(client, server)

    with serving(gate) as port:
        broker.uri = f"mqtt://127.0.0.1:{port}"
        shop.cameras = {"a": ([], [])}
        shop.start()
        home.expect(entities(shop))
