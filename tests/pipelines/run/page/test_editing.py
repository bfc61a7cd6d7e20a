"""Zones, masks and addresses, and how they stand to the site file."""

import signal

import numpy as np
import pytest
from playwright.sync_api import expect

from pipelines.run.recording.footage import DETECT
from worker import tables

SHELF = {"name": "shelf", "points": [[32, 48], [128, 48], [128, 144]], "size": [320, 192], "inertia": 3}
TILL = {"name": "till", "points": [[112, 48], [144, 48], [144, 72]], "classes": 0}
PIXEL_MASK = [[120, 0], [160, 0], [160, 24]]


def shop(webcam):
    uri = f"{webcam.address}/mjpeg".replace("//", "//admin:secret@")
    camera = tables("camera", {"name": "shop", "uri": uri, "max-rate": 5, "ignore": [PIXEL_MASK]})
    return DETECT, camera, tables("camera.zone", SHELF, TILL)


@pytest.mark.parametrize("screen", ["desktop", "phone"])
def test_shapes_are_drawn_and_changed_and_the_rest_stays(start, visit, webcam, screen):
    worker = start(*shop(webcam))
    [before] = worker.ask("cameras")
    tab = visit(worker, "#zones?name=shop", screen)

    tab.press("Add zone")
    tab.mark((0.5, 0.1), (0.7, 0.1), (0.7, 0.9), (0.5, 0.9))
    tab.press("Done")
    tab.drag((0.5, 0.5), (0.45, 0.45))  # the middle of an edge
    tab.mark((0.7, 0.1))
    tab.press("Delete point")
    for label, text in {"Name": "queue", "Classes": "red, blue", "Dwell": "2.5", "Capacity": "3"}.items():
        tab.field(label).fill(text)
    tab.field("Anchor").select_option("centre")
    tab.press("Add mask")
    tab.mark((0.05, 0.6), (0.25, 0.95), (0.05, 0.95), (0.05, 0.6))  # the first point closes it

    # Those of the file are in pixels, and are found where they lie on the picture.
    tab.mark((0.3, 0.35))
    expect(tab.field("Name")).to_have_value("shelf")
    tab.drag((0.1, 0.25), (0.2, 0.125))
    tab.mark((0.88, 0.55))
    expect(tab.field("Name")).to_have_value("till")
    tab.drag((0.97, 0.05), (0.87, 0.15))  # the whole mask
    tab.save()

    [camera] = worker.ask("cameras")
    shelf, till, queue = camera["zones"]
    assert np.allclose(shelf["points"], [[64, 24], *SHELF["points"][1:]], atol=2)
    assert (shelf | {"points": SHELF["points"]}, till) == (SHELF, TILL)
    assert np.allclose(queue.pop("points"), [(0.5, 0.1), (0.7, 0.9), (0.5, 0.9), (0.45, 0.45)], atol=0.01)
    assert queue == {
        "name": "queue",
        "classes": ["red", "blue"],
        "anchor": "centre",
        "dwell": 2.5,
        "capacity": 3,
    }
    assert np.allclose(camera["ignore"][0], np.add(PIXEL_MASK, (-16, 9.6)), atol=1)
    assert np.allclose(camera["ignore"][1], [(0.05, 0.6), (0.25, 0.95), (0.05, 0.95)], atol=0.01)
    assert camera["changed"] == ["ignore", "zones"]

    tab.sees("These outrank the site file: ignore, zones")
    tab.press("Back to the file's")
    expect(tab.page.locator(".shapes button")).to_have_count(3)
    assert worker.ask("cameras") == [before]


def test_keys_draw_a_line_and_nothing_is_lost_by_a_mistake(start, visit, webcam):
    worker = start(*shop(webcam))
    tab = visit(worker, "#zones?name=shop")
    tab.role("button", "Add line").focus()
    for key in ["Enter", "Enter", "ArrowLeft", "ArrowLeft", "Tab", "ArrowDown"]:
        tab.page.keyboard.press(key)
    tab.refusals.add(400)
    tab.field("Classes").fill("unicorn")
    tab.press("Save")
    expect(tab.page.locator(".save-bar .bad")).to_contain_text("unicorn")

    tab.agrees = False
    with tab.page.expect_event("dialog"):
        tab.follow("Search")
    expect(tab.page).to_have_url(f"{tab.home}#zones?name=shop")
    assert tab.questions == ["Leave without saving your changes?"]

    assert worker.call("PUT", "cameras/shop", worker.ask("cameras")[0] | {"max-rate": 4})[0] == 200
    tab.field("Classes").fill("")
    tab.save()
    [camera] = worker.ask("cameras")
    assert camera["lines"] == [{"name": "Line 1", "points": [[0.48, 0.2], [0.5, 0.81]]}]
    assert camera["max-rate"] == 4


def test_a_camera_is_changed_removed_and_restored(start, visit, webcam):
    worker = start(*shop(webcam))
    [before] = worker.ask("cameras")
    tab = visit(worker, "#add")
    tab.field("Name").fill("shop")
    tab.field("Address").fill(f"{webcam.address}/still.jpg")
    tab.press("Add the camera")
    tab.sees("There is a camera of that name already.")

    tab.follow("Cancel")
    tab.follow("shop")
    tab.follow("Settings")
    tab.field("Substream").fill(f"{webcam.address}/sub")
    tab.press("Test the substream")
    tab.sees("It works")
    tab.press("Save")
    tab.sees("main stream")
    changed = {"detect-uri": f"{webcam.address}/sub", "changed": ["detect-uri"]}
    assert worker.ask("cameras") == [before | changed]

    tab.follow("Settings")
    tab.agrees = False
    tab.press("Remove the camera")
    assert len(worker.ask("cameras")) == 1
    tab.agrees = True
    tab.press("Remove the camera")
    tab.press("Restore")
    expect(tab.role("article", "shop")).to_be_visible()
    assert worker.ask("cameras") == [before]


def test_without_a_token_it_shows_all_and_offers_no_change(site, start, visit, webcam, closed_port):
    parts = [*shop(webcam), tables("camera", {"name": "dead", "uri": f"rtsp://127.0.0.1:{closed_port}/main"})]
    worker = start(*parts, token="")
    tab = visit(worker)
    tab.sees("Read-only: changes need a token")
    tab.sees("1 of 2 cameras up")
    expect(tab.role("article", "dead")).to_contain_text("cannot be reached")
    expect(tab.role("region", "Latest events")).to_contain_text("Camera down")
    expect(tab.role("link", "Add a camera")).to_have_count(0)
    tab.follow("shop")
    tab.sees("Analysed size")
    expect(tab.page.locator("main .button, main button")).to_have_count(0)
    tab.page.goto(f"{tab.home}#zones?name=shop")
    tab.sees("Nothing can be changed here: changes need a token")

    site.write("mistake = 1\n", *parts)
    worker.process.send_signal(signal.SIGHUP)
    expect(tab.role("alert")).to_contain_text("The changed site file was refused")
    assert tab.faults == []
    worker.stop()
    expect(tab.role("alert")).to_contain_text("This page is out of date.")
    tab.page.close()
    tab.faults.clear()  # of the requests that found no worker
