"""The pages that are open on one phone's link, and which of them may record.

A recorder's row must describe one microphone. So one page records at a time, and once a phone has recorded
a take or sent a file, no other phone can use its link.
"""

import time
from dataclasses import dataclass, field

from harness.rig.browser.protocol import Refused, Report, Sender

OFFLINE_S = 4.0
FORGET_S = 10.0
IN_FLIGHT_S = 1.0  # how long a report may take to arrive

OTHER_TAB = "Another tab of this browser is already recording. Close this one."
OTHER_PHONE = "Another phone is using this link. Each phone needs a recorder and a QR code of its own."
HAS_RECORDED = f"{OTHER_PHONE} If this is the same phone in another browser, stop the run and start it again."


@dataclass
class Page:
    report: Report
    """Its latest."""
    heard_at: float = field(default_factory=time.monotonic)
    changed_at: float = field(default_factory=time.monotonic)
    """When it came to its present state."""
    told_of_ending: bool = False

    @property
    def offline_s(self) -> float:
        return time.monotonic() - self.heard_at

    @property
    def records(self) -> bool:
        """Whether it is in touch, with its microphone open or about to be."""
        return self.report.started and self.offline_s < OFFLINE_S


class Link:
    def __init__(self) -> None:
        self.holder: Page | None = None
        """The last page that was let to record."""
        self.owner: str | None = None
        """The device that has recorded through this link."""
        self.was_opened = False
        self._pages: dict[str, Page] = {}

    @property
    def open_pages(self) -> list[Page]:
        pages = list(self._pages.values())
        return [page for page in pages if page.report.state != "closed" and page.offline_s < FORGET_S]

    @property
    def device(self) -> str | None:
        """The device whose page is recording now."""
        return self.holder.report.device if self.holder and self.holder.records else None

    @property
    def is_current(self) -> bool:
        """Whether the holder's reports are arriving with no gap."""
        return self.holder is not None and self.holder.offline_s < IN_FLIGHT_S

    def hear(self, report: Report) -> Page:
        """Note a report, and make its page the holder if it asks to be and may."""
        self.was_opened = True
        page = self._pages.get(report.page) or Page(report)
        if report.number >= page.report.number:
            if report.state != page.report.state:
                page.changed_at = time.monotonic()
            page.report, page.heard_at = report, time.monotonic()
        known = {
            key: each for key, each in self._pages.items() if each.offline_s < FORGET_S or each is self.holder
        }
        self._pages = known | {report.page: page}
        if page.report.started and page is not self.holder:
            self.check(report)
            if not (self.holder and self.holder.records):
                self.holder = page
            # A reloaded page cannot always say goodbye, so only one that goes on reporting is a rival.
            elif self.holder.heard_at > page.changed_at + IN_FLIGHT_S:
                raise Refused(OTHER_TAB)
        return page

    def check(self, sender: Sender) -> None:
        """Refuse a phone that is not this link's."""
        if self.device not in (None, sender.device):
            raise Refused(OTHER_PHONE)
        if self.owner not in (None, sender.device):
            raise Refused(HAS_RECORDED)
