"""Clips that a browser does not play as they are, or that are still being recorded."""

import pytest
from playwright.sync_api import expect

from pipelines.run.recording.footage import DETECT, WIDTH, camera_table, ffmpeg, film, recording, save
from worker import wait_for

X264 = "-c:v libx264 -crf 12 -g 10"
X265 = "-c:v libx265 -preset ultrafast -crf 12 -x265-params log-level=none:keyint=10:pools=none"

# The page asks for a clip's size before it loads a source, so a slow answer gives the last one time to load.
WATCH_ON_A_SLOW_LINK = """() => {
    const fetchNow = fetch;
    window.fetch = async (url, options) => {
        if (options?.method === "HEAD") await new Promise((resolve) => setTimeout(resolve, 500));
        return fetchNow(url, options);
    };
    window.playableWidths = [];
    addEventListener("canplay", ({target}) => playableWidths.push(target.videoWidth), {capture: true});
}"""


@pytest.mark.parametrize(("options", "ending"), [(X264, ".mp4"), (X265, "/h264")], ids=["h264", "h265"])
def test_a_clip_starts_near_its_event_and_has_sound(site, start, visit, options, ending):
    silent = save(film(90, (60, 70)), site.folder / "silent.mp4", options)
    ffmpeg("-i", silent, "-f", "lavfi", "-i", "sine=duration=9", "-c:v", "copy", site.folder / "yard.mp4")
    parts = [DETECT, recording(before=5), camera_table("yard", "yard.mp4")]
    assert site.launch(*parts).wait(timeout=60) == 0
    worker = start(DETECT, recording())
    [event] = worker.ask("events", type="zone-enter")

    tab = visit(worker, "#search?type=zone-enter")
    tab.page.evaluate(WATCH_ON_A_SLOW_LINK)
    tab.press(tab.role("list", "Results").get_by_role("button"))
    tab.wait_until("video", "it.videoWidth > 0 && it.played.length > 0 && it.webkitAudioDecodedByteCount > 0")
    video = tab.page.locator("video")
    assert video.evaluate("it => it.currentSrc").endswith(ending)
    began = video.evaluate("it => it.played.start(0)")
    assert began == pytest.approx(event["clip_offset"] - 2, abs=0.01)
    tab.seek(began)
    wait_for(lambda: 39 <= tab.number_shown("video") <= 42)  # the visitor comes at 60
    assert set(tab.page.evaluate("playableWidths")) == {WIDTH}  # never the sound alone


def test_a_growing_clip_of_jpegs_is_converted_and_goes_on(start, visit, webcam):
    worker = start(DETECT, recording(after=60), camera_table("yard", f"{webcam.address}/mjpeg"), token="")
    tab = visit(worker)
    tab.refusals.add(422)  # a clip that has no frame yet
    webcam.visitor = True
    tab.press(tab.role("region", "Latest events").get_by_role("button").filter(has=tab.page.locator(".play")))
    tab.wait_until("video", "it.videoWidth > 0")
    opened_at = webcam.sent
    wait_for(lambda: tab.number_shown("video") > opened_at)
    expect(tab.role("checkbox", "Keep")).to_have_count(0)  # for want of a token
    tab.page.keyboard.press("Escape")
    expect(tab.role("dialog")).to_have_count(0)
