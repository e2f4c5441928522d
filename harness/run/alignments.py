"""Aligning a recording once, and keeping the result for later runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from harness.align.result import Alignment
from harness.errors import InputError
from harness.io.audio import unreadable
from harness.io.storage import read_derived, write_text
from harness.takes import Take


@dataclass(frozen=True, eq=False)
class Recording:
    path: Path
    key: str
    """Changes with the file's content, and with the aligner."""
    alignment: Alignment


class StoredAlignment(BaseModel):
    alignment: Alignment
    codes: dict[str, str]
    """The codes of the takes that the aligner searched for, by name."""


@dataclass(frozen=True)
class AlignJob:
    recording: Path
    takes: Sequence[Take]
    channel: int | None
    out: Path

    @property
    def codes(self) -> dict[str, str]:
        return {take.name: take.code for take in self.takes}

    def run(self) -> None:
        from harness.align import align

        try:
            alignment = align(self.recording, self.takes, channel=self.channel)
        except InputError:
            if not unreadable(self.recording):
                raise
            alignment = Alignment(placements=[], takes=[], duration_s=0, sample_rate=0, channel=1)
        write_text(self.out, StoredAlignment(alignment=alignment, codes=self.codes).model_dump_json())

    def result(self) -> Recording | None:
        """The stored result, if it is still valid. New takes give an unmatched recording another try."""
        if not self.out.exists():
            return None
        stored = read_derived(self.out, StoredAlignment.model_validate_json)
        searched, current = stored.codes.items(), self.codes.items()
        valid = searched <= current if stored.alignment.takes else searched == current
        return Recording(self.recording, self.out.stem, stored.alignment) if valid else None
