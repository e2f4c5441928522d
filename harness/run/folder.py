"""The run folder: its lock, its format number, and the little state that cannot be derived again."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import BaseModel, ValidationError

from harness.errors import InputError
from harness.io.storage import check_format, write_text
from harness.plan import PlanState
from harness.run.withdraw import FORMAT, locked

OVERWRITTEN = (
    *("cache", "captures", "detectors", "figures", "tables", "takes"),
    *("clips.csv", "wakes.csv", "results.json", "report.html", ".report.json"),
    *("junit.xml", "summary.md", "comparison.md", "comparison.xml"),
)


class Play(BaseModel):
    """A take that was played to its end, and the recorders that were meant to hear it."""

    take: str
    recorders: list[str]
    stem: str | None = None
    """What the names of its live recordings start with."""
    began_at: float | None = None
    """On this machine's wall clock."""


class Format(BaseModel):
    format: int


class State(Format):
    """`run.json`."""

    format: int = FORMAT
    salt: str
    """Goes into the markers of takes for a real room, so that no other run's recording matches them."""
    plays: list[Play] = []
    memory: PlanState = PlanState()
    """The clips that were drawn and read."""


class RunFolder:
    """The paths and the state of one run. Nothing is written until it is `opened`."""

    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self.takes = self.path / "takes"
        self.recordings = self.path / "recordings"
        self.captures = self.path / "captures"
        self.cache = self.path / "cache"
        self.models = self.cache / "models"
        self.scores = self.cache / "scores"
        self.journals = self.cache / "unfinished"
        """What URLs answered, kept only until the run is finished."""
        self.scratch = self.cache / "scratch"
        """What only the run in progress may use."""
        self._file = self.path / "run.json"
        self.state = self._read()

    def _read(self) -> State:
        if not self._file.exists():
            if self.path.is_file() or any((self.path / name).exists() for name in OVERWRITTEN):
                raise InputError(
                    f"{self.path} is not a run folder, and a run would overwrite it. Change --out."
                )
            return State(salt=secrets.token_hex(8))
        stored = self._file.read_bytes()
        try:
            check_format(self._file, Format.model_validate_json(stored).format, FORMAT)
            return State.model_validate_json(stored)
        except ValidationError as error:
            raise InputError(f"{self._file} is damaged. Restore it, or change --out.\n{error}") from None

    def save(self) -> None:
        write_text(self._file, self.state.model_dump_json(), durable=True)

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Hold the folder for writing. The system drops the lock when the process dies."""
        self.path.mkdir(parents=True, exist_ok=True)
        with locked(self.path):
            self.state = self._read().model_copy(update={"memory": self.state.memory})
            self.save()
            yield
