"""The one interface that a run and a calibration use for every kind of recorder.

To add a kind, give `RecorderSpec` its key, write a subclass of `Recorder` and list it in `KINDS`.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import ClassVar, Literal, Self

from pydantic import Field, model_validator

from harness.acoustics.levels import Spectrum
from harness.io.clips import visible_files
from harness.io.storage import key_of, seed_of
from harness.io.yaml import AnyPath, Spec
from harness.rig import simulated
from harness.rig.kinds import RecorderKind
from harness.rig.simulated import SimulateSpec
from harness.rig.specs import DeviceSpec, NoiseSpec
from harness.takes import Take
from harness.takes.markers import MARKER_S
from harness.takes.speech import Speech

SIMULATED_NAME = re.compile(r".+\.simulated-[0-9a-f]{16}\.wav")


class RecorderSpec(Spec):
    """Takes one of `device`, `files`, `browser` and `simulate`."""

    device: str | None = Field(default=None, min_length=1)
    """An attached microphone, as `harness devices` lists it."""
    host_api: str | None = None
    sample_rate: int | None = Field(default=None, ge=8000, le=384_000)
    """The rate to open the device at. Absent means its own."""
    files: AnyPath | None = None
    """A recording, or a folder of recordings. It need not exist before the takes are played."""
    channel: int | None = Field(default=None, ge=1)
    """Counted from 1. Absent means a device's first channel, and a file's clearest."""
    browser: bool = False
    """A phone that joins by QR code."""
    simulate: SimulateSpec | None = None
    gain: Literal["auto", "none"] = "auto"
    """`auto` restores the source level with one gain. `none` keeps the level as recorded."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(bool(getattr(self, kind)) for kind in KINDS) != 1:
            raise ValueError("give exactly one of `device`, `files`, `browser: true` and `simulate: {}`")
        for option in type(self).model_fields:
            owners = [kind for kind, recorder in KINDS.items() if option in recorder.options]
            if owners and getattr(self, option) and self.kind not in owners:
                raise ValueError(f"`{option}` goes with `{'` or `'.join(owners)}`. Remove it")
        return self

    @property
    def kind(self) -> RecorderKind:
        return next(kind for kind in KINDS if getattr(self, kind))


@dataclass(frozen=True)
class Scene:
    """A take, and all that a simulation of it depends on besides the recorder's own settings."""

    take: Take
    speech: Speech
    seed: int
    level_db: float
    noise: NoiseSpec | None


@dataclass
class Inputs:
    """What the live rig must open."""

    microphones: dict[str, DeviceSpec] = field(default_factory=dict)
    phones: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Shortage:
    """The clips that a recorder lacks under one condition, once a run has played all that it may."""

    shortfall: str | None
    """Why the captures are too few to finish the run. None if they are enough."""
    heard_any: bool
    unrecorded: bool
    """Whether some clips are only in takes that none of its recordings holds."""
    playbacks: str
    """The playback files that would supply the clips."""
    has_loudspeaker: bool


@dataclass(frozen=True)
class Recorder(ABC):
    """One of a session's recorders, with its settings under one condition."""

    options: ClassVar[tuple[str, ...]] = ()
    """The keys of `RecorderSpec` that go with this kind, and not with all."""
    in_room: ClassVar[bool] = True
    """Whether it hears a real loudspeaker. If so, someone can move it between takes."""
    by_hand: ClassVar[bool] = False
    """Whether a person starts it and brings its files. If so, the run cannot retake its clips unasked."""

    name: str
    spec: RecorderSpec

    @property
    def live(self) -> bool:
        """Whether the run itself records it while the loudspeaker plays."""
        return self.in_room and not self.by_hand

    @property
    def device(self) -> tuple[str, str]:
        """Recorders with the same value are channels of one device, and are opened together."""
        return self.spec.kind, self.name

    @property
    def channel(self) -> int | None:
        """The channel of its recordings to use, counted from 1. None means the clearest."""
        return None

    @property
    def twin_of(self) -> str | None:
        """The recorder whose measured profile this one replays."""
        return None

    def connect(self, inputs: Inputs) -> None:  # noqa: B027 - only live recorders have anything to add
        """Add to `inputs` what the live rig must open to record it."""

    def delivered(self, out: Path) -> list[Path]:
        """The files that a person has brought from it. `out` is the folder that the harness writes to."""
        return []

    def recordings(
        self, root: Path, takes: Sequence[Take], scenes: Iterable[Scene]
    ) -> dict[Path, Sequence[Take]]:
        """Its recordings under `root`, oldest first, each with the takes that it may hold.

        `takes` are those that may have been played in the room, and `scenes` those that can be simulated.
        """
        files = visible_files(root / self.name) if (root / self.name).is_dir() else []
        return {path: takes for path in files if not SIMULATED_NAME.fullmatch(path.name)}

    @abstractmethod
    def advice(self, shortage: Shortage) -> str | None:
        """Why the run is incomplete and what the user should do. None if the shortage does not matter."""

    @abstractmethod
    def sweep_advice(self, playback: Path, can_play: bool) -> str:
        """What the user should do if it has no usable recording of the calibration's `playback`."""


class LiveRecorder(Recorder):
    """What attached microphones and browsers have in common."""

    def advice(self, shortage: Shortage) -> str | None:
        return shortage.shortfall and f"{shortage.shortfall}. Run again to retake them."

    def sweep_advice(self, playback: Path, can_play: bool) -> str:
        return "Cure this, and the sweeps will play again."


class AttachedRecorder(LiveRecorder):
    """One channel of a sound device that is plugged into this machine."""

    options = ("host_api", "sample_rate", "channel")

    @property
    def device(self) -> tuple[str, str]:
        return self.spec.kind, str(self.spec.device)

    def connect(self, inputs: Inputs) -> None:
        settings = self.spec.model_dump(include=set(DeviceSpec.model_fields), exclude_none=True)
        inputs.microphones[self.name] = DeviceSpec(**settings)


class BrowserRecorder(LiveRecorder):
    """A phone that records through a web page."""

    def connect(self, inputs: Inputs) -> None:
        inputs.phones.append(self.name)


class FileRecorder(Recorder):
    """Any device that records by itself, and whose files a person copies to this machine."""

    options = ("channel",)
    by_hand = True

    @property
    def channel(self) -> int | None:
        return self.spec.channel

    def delivered(self, out: Path) -> list[Path]:
        source = self.spec.files
        if source is None or not source.exists():
            return []
        files = visible_files(source) if source.is_dir() else [source]
        # The user's folder may contain `out`, whose playbacks are not recordings.
        return [path for path in files if not (path.is_relative_to(out) and out.is_relative_to(source))]

    def advice(self, shortage: Shortage) -> str | None:
        source = self.spec.files
        request = f"needs a recording of {shortage.playbacks}. Put the recording in {source} and run again"
        if (
            not shortage.heard_any
            and source
            and source.exists()
            and (source.is_file() or any(visible_files(source)))
        ):
            request = (
                f"needs a recording of {shortage.playbacks}, and nothing in {source} holds it. "
                "Put a whole and audible recording of that take there, and run again"
            )
        if shortage.unrecorded:
            # However few its clips are, a take that was never handed over is more likely forgotten than lost.
            replay = " If there is none, `run --retake` plays it again." if shortage.has_loudspeaker else ""
            return f"{request}.{replay}"
        command = "run" if shortage.has_loudspeaker else "render"
        retake = f"or let `{command} --retake` make a take of just the lost clips"
        return shortage.shortfall and f"{shortage.shortfall}. It {request}, {retake}."

    def sweep_advice(self, playback: Path, can_play: bool) -> str:
        replay = " If it has none, --again plays the sweeps again." if can_play else ""
        return f"Copy its recording of {playback} to {self.spec.files}.{replay}"


class SimulatedRecorder(Recorder):
    """A loudspeaker, a room and a recorder in software."""

    in_room = False

    @property
    def settings(self) -> SimulateSpec:
        assert self.spec.simulate
        return self.spec.simulate

    @property
    def twin_of(self) -> str | None:
        return self.settings.twin_of

    @cached_property
    def _key(self) -> str:
        return self.settings.key()

    def path(self, root: Path, scene: Scene) -> Path:
        """Where its recording of `scene` belongs. The name covers all that the sound depends on."""
        take = scene.take
        key = key_of(self._key, scene.seed, scene.speech.key, take.code, sorted(take.clip_ids))
        return root / self.name / f"{take.name}.simulated-{key}.wav"

    def job(self, root: Path, scene: Scene) -> Callable[[], object]:
        """A call that makes that recording, and that can be sent to another process."""
        take = scene.take
        return partial(
            simulated.simulate,
            take.playback,
            self.settings,
            seed_of(scene.seed, self.name, take.code),
            self.path(root, scene),
            level_db=scene.level_db,
            noise=scene.noise,
            speech=scene.speech.spectrum.amplified(take.gain_db),
            restarts_s=[start_s + after_s for start_s in take.marker_starts_s for after_s in (0, MARKER_S)],
        )

    def record_sweeps(self, playback: Path, out: Path, seed: int, speech: Spectrum, sample_rate: int) -> None:
        """Record a calibration's sweeps as it would record `speech` in takes of `sample_rate`."""
        spec = self.settings.with_profile()
        # Dropouts are not a property of the room, and seeded ones would spoil every attempt in the same way.
        changes = {"dropouts": 0, "faults": (), "sample_rate": spec.sample_rate or sample_rate}
        simulated.simulate(playback, spec.model_copy(update=changes), seed, out, speech=speech)

    def recordings(
        self, root: Path, takes: Sequence[Take], scenes: Iterable[Scene]
    ) -> dict[Path, Sequence[Take]]:
        return {path: [scene.take] for scene in scenes if (path := self.path(root, scene)).exists()}

    def advice(self, shortage: Shortage) -> str | None:
        cure = "Raise `playback.max_retakes` or `max_lost`."
        if not shortage.heard_any:
            cure = "No marker can be heard in this channel. Raise its `snr_db`, or remove the condition."
        return shortage.shortfall and f"{shortage.shortfall}. {cure}"

    def sweep_advice(self, playback: Path, can_play: bool) -> str:
        return "Change its settings."


KINDS: dict[RecorderKind, type[Recorder]] = {
    "device": AttachedRecorder,
    "files": FileRecorder,
    "browser": BrowserRecorder,
    "simulate": SimulatedRecorder,
}


def inputs_of(recorders: Iterable[Recorder]) -> Inputs:
    inputs = Inputs()
    for recorder in recorders:
        recorder.connect(inputs)
    return inputs
