"""Captions read as Pango's own viewer draws the same words."""

import subprocess

import cv2
import pytest

from elements.films import striped

SCENE = striped(1296, 864, ("red", 300, 300, 240, 240))  # for a font of 24 pixels


@pytest.mark.parametrize(
    "label", ["crème brûlée", "自行车", "سيارة أجرة", "אופניים", "क्षत्रिय", "<i>a&amp;b</i>"]
)
def test_a_label_is_shaped_and_ordered(show, detect, tmp_path, label):
    (tmp_path / "labels.txt").write_text(f"{label}\ngreen\nblue\nwhite\n", encoding="utf-8")
    showing = show([SCENE], detect, f"labels-file={tmp_path}/labels.txt", "! sluiceoverlay draw=captions")
    green = showing.pictures[0][230:310, 280:700, 1]

    def likeness(text):
        style = ["--font=Sans 24px", "--antialias=gray", "--hinting=slight", "--margin=0"]
        (tmp_path / "text").write_text(text, encoding="utf-8")
        subprocess.run(
            ["pango-view", "-q", *style, "-o", tmp_path / "text.png", tmp_path / "text"], check=True
        )
        words = cv2.imread(str(tmp_path / "text.png"), cv2.IMREAD_GRAYSCALE)
        x, y, w, h = cv2.boundingRect(255 - words)
        return cv2.matchTemplate(green, words[y : y + h, x : x + w], cv2.TM_CCOEFF_NORMED).max()

    assert likeness(label) > 0.95
    assert likeness(label[::-1]) < 0.8


def test_with_no_font_one_warning_says_so_and_boxes_are_drawn(gst_launch, detect, tmp_path):
    (tmp_path / "fonts.conf").write_text(f"<fontconfig><cachedir>{tmp_path}</cachedir></fontconfig>")

    def play(draw, name):
        return gst_launch(
            "videotestsrc pattern=red num-buffers=3 ! video/x-raw,format=RGB !",
            *(detect, f"! sluiceoverlay draw={draw} ! filesink", f"location={tmp_path / name}"),
            env={"FONTCONFIG_FILE": str(tmp_path / "fonts.conf"), "GST_DEBUG": "sluice*:2"},
        ).stderr

    log = play("all", "all")
    assert log.count("No font is installed") == 1
    assert "Pango" not in log
    assert "font" not in play("boxes", "boxes")
    assert (tmp_path / "all").read_bytes() == (tmp_path / "boxes").read_bytes()
