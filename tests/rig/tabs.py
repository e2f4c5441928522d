"""The phone's page as a person uses it. Set OTA_HARNESS_SCREENSHOTS to a folder to see each state."""

import os
from pathlib import Path

WATCH_WHAT_IS_HELD = """
window.asked = [];
window.held = [];
const { mediaDevices, wakeLock } = navigator;
const getUserMedia = mediaDevices.getUserMedia.bind(mediaDevices);
mediaDevices.getUserMedia = async (constraints) => {
  asked.push("microphone");
  const stream = await getUserMedia(constraints);
  held.push(() => stream.active && "microphone");
  return stream;
};
// A machine with no screen has no wake lock to give.
wakeLock.request = async () => {
  asked.push(window.event?.type === "click" ? "wake lock in the tap" : "wake lock");
  let released = false;
  held.push(() => !released && "wake lock");
  return { release: () => (released = true) };
};
"""


class Tab:
    def __init__(self, page, url):
        self.page = page
        page.add_init_script(WATCH_WHAT_IS_HELD)
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto(url)

    @property
    def asked(self):
        return self.page.evaluate("asked")

    @property
    def holds(self):
        return self.page.evaluate("held.map((holds) => holds()).filter(Boolean)")

    def shows(self, text, state=None):
        """Wait for the text, and check that the page is as wide as the phone."""
        self.page.get_by_text(text).first.wait_for()
        assert self.page.evaluate("document.documentElement.scrollWidth") == self.page.viewport_size["width"]
        if state and (folder := os.environ.get("OTA_HARNESS_SCREENSHOTS")):
            self.page.screenshot(path=Path(folder, f"{state}.png"))

    def plays_past(self, share):
        """Wait until this much of the playback that the page shows is over."""
        self.page.wait_for_function("(share) => document.querySelector('progress').value > share", arg=share)

    def press_start(self):
        self.page.click("#start")

    def start(self):
        self.press_start()
        self.page.wait_for_selector("[data-state=ready], [data-state=recording]")
