"""A browser's tab on a worker's page, and what a user does there."""

import base64

import cv2
import numpy as np
from playwright.sync_api import expect

from pipelines.run.recording.footage import number_of
from worker import wait_for

TOKEN = "the-page-token"
SCREENS = {
    "desktop": {"viewport": {"width": 1280, "height": 800}},
    "phone": {
        "viewport": {"width": 390, "height": 844},
        "has_touch": True,
        "is_mobile": True,
        "color_scheme": "dark",
    },
}
PATIENCE_MS = 60_000

expect.set_options(timeout=PATIENCE_MS)


class Tab:
    """`faults` has the page's errors, and its requests to anywhere but `home`."""

    def __init__(self, context, home, touches):
        self.page, self.home, self.touches = context.new_page(), home, touches
        self.faults, self.questions = [], []
        self.agrees = True
        """The answer to the page's questions."""
        self.refusals = set()
        """The statuses that the test provokes."""
        self.page.set_default_timeout(PATIENCE_MS)
        self.page.on("pageerror", lambda error: self.faults.append(str(error)))
        self.page.on("console", self.note_message)
        self.page.on("request", self.note_request)
        self.page.on("dialog", self.answer)

    def note_message(self, message):
        # A camera that has just been restarted or removed has no picture.
        is_picture = message.location["url"].split("?")[0].endswith(("/picture", "/live"))
        usual = self.refusals | ({404} if is_picture else set())
        if message.type == "error" and not any(f"status of {status}" in message.text for status in usual):
            self.faults.append(f"{message.text} at {message.location['url']}")

    def note_request(self, request):
        if not request.url.replace(f"user:{TOKEN}@", "").startswith((self.home, "data:")):
            self.faults.append(f"a request to {request.url}")

    def answer(self, dialog):
        self.questions.append(dialog.message)
        (dialog.accept if self.agrees else dialog.dismiss)()

    def role(self, role, name=None):
        return self.page.get_by_role(role, name=name, exact=True)

    def field(self, label):
        return self.page.get_by_label(label, exact=True)

    def sees(self, text):
        expect(self.page.locator("body")).to_contain_text(text)

    def press(self, target, role="button"):
        control = self.role(role, target) if isinstance(target, str) else target
        (control.tap if self.touches else control.click)()

    def follow(self, name):
        self.press(name, "link")

    def rows(self, scope):
        return [text.split("\t") for text in scope.locator("tbody tr").all_inner_texts()]

    def download(self, link):
        with self.page.expect_download() as started:
            self.follow(link)
        return started.value.path().read_bytes()

    def assert_fits(self):
        widest = self.page.evaluate("document.documentElement.scrollWidth")
        assert widest <= self.page.viewport_size["width"]

    def on_picture(self, *shares):
        """The page's pixels for these points of the editor's picture."""
        picture = self.role("img", "The camera's picture")
        picture.scroll_into_view_if_needed()
        box = picture.bounding_box()
        return [(box["x"] + x * box["width"], box["y"] + y * box["height"]) for x, y in shares]

    def mark(self, *shares):
        for point in self.on_picture(*shares):
            (self.page.touchscreen.tap if self.touches else self.page.mouse.click)(*point)

    def drag(self, start, end):
        start, end = self.on_picture(start, end)
        if self.touches:
            session = self.page.context.new_cdp_session(self.page)
            for kind, points in [("touchStart", [start]), ("touchMove", [end]), ("touchEnd", [])]:
                fingers = [{"x": x, "y": y} for x, y in points]
                session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
                self.page.wait_for_timeout(100)  # after a flick, the browser would swallow the next tap
        else:
            self.page.mouse.move(*start)
            self.page.mouse.down()
            self.page.mouse.move(*end, steps=2)
            self.page.mouse.up()

    def save(self):
        self.press("Save")
        self.sees("Saved.")

    def wait_until(self, selector, condition):
        """`condition` is JavaScript about the element `it`."""
        wait_for(lambda: self.page.locator(selector).first.evaluate(f"it => {condition}"))

    def number_shown(self, selector):
        """Of the film's frame in an image or a video."""
        copy = """it => {
            const canvas = Object.assign(document.createElement("canvas"), {width: 160, height: 96});
            canvas.getContext("2d").drawImage(it, 0, 0, 160, 96);
            return canvas.toDataURL().split(",")[1];
        }"""
        png = base64.b64decode(self.page.locator(selector).evaluate(copy))
        return number_of(cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_COLOR))

    def seek(self, seconds):
        """Pauses the player there."""
        self.page.locator("video").evaluate("(it, time) => { it.pause(); it.currentTime = time; }", seconds)
        self.wait_until("video", "!it.seeking && it.readyState >= 2")
