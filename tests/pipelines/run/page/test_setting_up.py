"""An installer's first visit, from an empty site to its chart, with names that must stay text."""

import csv
import io
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from playwright.sync_api import expect

from benchmarks.rtsp_player import Player, read_frames
from conftest import run
from pipelines.run.recording.footage import DETECT, numbers_in, recording, save, scene
from worker import wait_for

RATE, LENGTH, GROUP = 10, 30, 5
CAMERA = "=<img src=x onerror=alert(1)>/\"門\" & 'a'?#%2F+"
LINE = '=</text><b>باب</b>\\"$&'


@pytest.fixture(scope="module")
def rtsp_address(tmp_path_factory):
    """A camera in H.264, before which someone walks from left to right every three seconds."""
    folder = tmp_path_factory.mktemp("walk")
    frames = np.stack([scene(number, False) for number in range(LENGTH)])
    for number in range(20):
        frames[number, 20:60, 10 + 6 * number :][:, :28] = (255, 0, 0)
    save(frames, folder / "walk.mp4", f"-c:v libx264 -crf 12 -bf 0 -g {GROUP} -sc_threshold 0", RATE)
    line = "filesrc location={0}/walk.mp4 ! qtdemux ! h264parse ! rtph264pay config-interval=-1"
    line += " ! rtpstreampay ! filesink location={0}/walk.rtp"
    run(["gst-launch-1.0", "-q", *line.format(folder).split()])
    with ThreadPoolExecutor() as pool:  # this thread's event loop may be Playwright's
        player = pool.submit(Player, read_frames(folder / "walk.rtp"), RATE, GROUP).result()
    return f"rtsp://127.0.0.1:{player.port}/main"


def add_camera(tab, address, closed_port):
    tab.follow("Add your first camera")
    tab.field("Name").fill(CAMERA)
    tab.field("Address").fill(f"rtsp://127.0.0.1:{closed_port}/main")
    tab.press("Test the address")
    tab.sees("cannot be reached")
    tab.field("Address").fill(address)
    tab.press("Test the address")
    tab.sees("It works: 160 \N{MULTIPLICATION SIGN} 96")
    tab.wait_until(".trial img", "it.naturalWidth === 160")
    tab.assert_fits()
    tab.press("Add the camera")
    expect(tab.role("heading", CAMERA)).to_be_visible()


def draw_line(tab):
    tab.follow("Zones and lines")
    tab.press("Add line")
    tab.mark((0.5, 0.05), (0.5, 0.8))
    tab.field("Name").fill(LINE)

    def arrow_points_right():
        arrow, line = (tab.page.locator(part).bounding_box() for part in (".arrow", ".edge"))
        return arrow["x"] + arrow["width"] / 2 > line["x"] + line["width"] / 2

    assert not arrow_points_right()
    tab.press("Flip direction")
    assert arrow_points_right()
    expect(tab.page.locator(".canvas .name")).to_have_text(LINE)
    tab.assert_fits()
    tab.save()


def watch_crossing(tab):
    """The walker goes the way of the arrow."""
    tab.follow("Back")
    row = tab.role("article", CAMERA).locator("tbody tr > *")
    expect(row).to_have_text([LINE, re.compile(r"^[1-9]"), "0"])
    expect(tab.role("region", "Latest events")).to_contain_text(f"red crossed {LINE}, in")
    tab.wait_until(".screen img", "it.naturalWidth > 0 && it.src.includes('/live?')")
    first = tab.number_shown(".screen img")
    wait_for(lambda: tab.number_shown(".screen img") != first)
    tab.assert_fits()
    tab.follow("Live")
    tab.wait_until(".cards img", "it.naturalWidth > 0")
    tab.assert_fits()


def search(tab):
    """Gives the oldest crossing."""
    tab.follow("Search")
    tab.field("Direction").select_option("out")
    tab.sees("Nothing was found.")
    for label, choice in {"Camera": CAMERA, "Zone or line": LINE, "Class": "red", "Direction": "in"}.items():
        tab.field(label).select_option(label=choice)
    found = tab.role("list", "Results").get_by_role("button").last
    expect(found).to_contain_text(f"red crossed {LINE}, in")
    found.scroll_into_view_if_needed()
    tab.wait_until(".results li:last-child img", "it.naturalWidth > 0")
    rows = list(csv.DictReader(io.StringIO(tab.download("Export CSV").decode("utf-8-sig"))))
    assert {(row["camera"], row["zone"]) for row in rows} == {(f"'{CAMERA}", f"'{LINE}")}
    tab.assert_fits()
    return found


@pytest.mark.parametrize("screen", ["desktop", "phone"])
def test_a_camera_is_added_and_its_crossings_counted_found_and_played(
    start, visit, rtsp_address, closed_port, tmp_path, screen
):
    worker = start(DETECT, recording(events=["line-cross"], before=1, after=0.5))
    tab = visit(worker, screen=screen)
    add_camera(tab, rtsp_address, closed_port)
    draw_line(tab)
    [camera] = worker.ask("cameras")
    assert (camera["name"], camera["lines"][0]["name"]) == (CAMERA, LINE)
    assert np.allclose(camera["lines"][0]["points"], [(0.5, 0.8), (0.5, 0.05)], atol=0.01)
    watch_crossing(tab)

    found = search(tab)
    tab.press(found)
    tab.wait_until("video", "it.currentTime > 0 && it.currentSrc.endsWith('.mp4')")
    (tmp_path / "clip.mp4").write_bytes(tab.download("Download clip"))
    numbers = numbers_in(tmp_path / "clip.mp4")
    for index in (4, 1):
        tab.seek((index + 0.5) / RATE)
        wait_for(lambda index=index: tab.number_shown("video") == numbers[index])
    tab.press("Keep", "checkbox")
    tab.sees("It is kept")
    event = worker.ask("events", type="line-cross", order="oldest")[0]
    kept = {recording["address"] for recording in worker.ask("recordings", kept="true")}
    assert kept == {event["clip"], event["snapshot"]}
    tab.press("Close")
    expect(found.get_by_text("kept")).to_be_visible()

    # Once the camera has gone, the counts stand still.
    tab.follow("Live")
    tab.follow(CAMERA)
    tab.follow("Settings")
    tab.press("Remove the camera")
    tab.sees("No cameras yet")
    assert tab.questions == [f'Remove the camera "{CAMERA}"?']
    tab.follow("Counts")
    tab.press("7 days")
    counter = tab.role("region", f"{LINE}, {CAMERA}")
    expect(counter.locator("rect.in").first).to_be_visible()

    def agrees_with_the_events():  # the last of them may be written only now
        tab.press("Refresh")
        crossings = len(worker.ask("events", direction="in"))
        return counter.locator(".totals").text_content() == f"{crossings} in 0 out"

    wait_for(agrees_with_the_events)
    tab.assert_fits()
