"""The rig in a real room: one loudspeaker plays, and attached microphones and phones record."""

import shutil
import tempfile
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np

from harness.errors import Incomplete
from harness.io.audio import Audio, read_wav, to_db
from harness.io.terminal import say, warn
from harness.rig.attached.devices import check_devices
from harness.rig.attached.playback import Playback, load_noise
from harness.rig.attached.streams import Input, Output, StreamReport
from harness.rig.bands import TriggerBand
from harness.rig.browser.phones import PHONE_SAMPLE_RATE, Phones
from harness.rig.checker import CHECK_FAILED, CURE, SoundChecker, check_rate
from harness.rig.display import REFRESH_S, Display, clock
from harness.rig.recording import CLIPPING_DB, SAMPLE_BYTES, Progress, Reading, listed, never
from harness.rig.specs import BrowserSettings, DeviceSpec, LoudspeakerSpec, NoiseSpec

CHECK_ATTEMPTS = 3
NONE_LEFT = f"No recorder is left, so playback stopped. What was recorded is kept. {CURE}"


@dataclass(frozen=True)
class _Job:
    """Who records one playback, and where. If a recorder fails, a take goes on but a sound check stops."""

    recorders: list[str]
    folder: Path
    stem: str
    title: str
    then_s: float = 0.0
    is_check: bool = False


class LiveRig:
    """A context manager. Entering it finds the devices and invites the phones."""

    def __init__(
        self,
        loudspeaker: LoudspeakerSpec,
        microphones: Mapping[str, DeviceSpec],
        phones: Sequence[str],
        browser: BrowserSettings,
        recordings: Path,
    ) -> None:
        self.loudspeaker, self.microphones, self.recordings = loudspeaker, microphones, recordings
        self.phones = Phones(phones, browser, recordings)
        self.lost: dict[str, str] = {}
        """The recorders that were down when the last playback ended, or that missed some of it, and why."""
        self.began_at: float | None = None
        """When the last playback began, on this machine's wall clock."""
        self.handed_over_s: dict[str, float] = {}
        """The time in each microphone's last recording at which PortAudio took the playback's start."""
        self.streams: list[StreamReport] = []
        """How the loudspeaker's stream, and then each input's, ran in the last playback."""

    def __enter__(self) -> Self:
        self._output, self._inputs = check_devices(self.loudspeaker, self.microphones)
        self._checker = SoundChecker(self.loudspeaker, self._output, self._inputs)
        # Say which devices were chosen, since a partial name may match another device than it did before.
        for route in self._inputs:
            for name, channel in route.channels.items():
                say(f"`{name}` is channel {channel} of `{route.device.name}`, at {route.sample_rate} Hz.")
        self.phones.open()
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        self.phones.close(finished=failure is None)

    def check_noise(self, noise: NoiseSpec) -> None:
        """Raise `InputError` if a condition's `noise` cannot be played."""
        load_noise(noise, self._output, self.loudspeaker.ceiling_db)

    def check_bands(self, bands: Sequence[TriggerBand]) -> None:
        """Raise `InputError` if the loudspeaker's rate would erase a trigger."""
        check_rate(bands, self._output)

    def sound_check(
        self,
        playback: Path | None = None,
        only: Collection[str] | None = None,
        bands: Sequence[TriggerBand] = (),
        *,
        noisy: bool = False,
        everyone: bool = True,
    ) -> None:
        """Stop the run if a loudspeaker or a recorder (of `only`) is faulty. See `SoundChecker.check`."""
        if self.loudspeaker.sound_check and (recorders := self._recorders(only)):
            listen = partial(self._listen, recorders)
            self._checker.check(listen, playback, bands, noisy=noisy, everyone=everyone)

    def play(
        self,
        playback: Path,
        stem: str,
        *,
        noise: NoiseSpec | None = None,
        title: str = "",
        only: Collection[str] | None = None,
        then_s: float = 0.0,
    ) -> dict[str, list[Path]]:
        """Play a WAV file while the recorders record, and return each one's new files.

        The files are named after `stem`. `only` limits the recorders, and `noise` is played on the noise
        channel. `title` and `then_s`, the seconds of playback that will follow, are for the progress display.
        """
        prepared = Playback(playback, self._output, self.loudspeaker.ceiling_db, noise)
        self._check_disk(prepared.duration_s)
        job = _Job(self._recorders(only), self.recordings, stem, title or stem, then_s)
        return self._perform(prepared, job)

    def _listen(self, recorders: list[str], playback: Playback, title: str) -> dict[str, Audio | None]:
        with tempfile.TemporaryDirectory() as temporary:
            files = self._perform(playback, _Job(recorders, Path(temporary), "check", title, is_check=True))
            return {name: _joined(paths) if paths else None for name, paths in files.items()}

    def _recorders(self, only: Collection[str] | None) -> list[str]:
        return [name for name in (*self.microphones, *self.phones.names) if only is None or name in only]

    def _check_disk(self, duration_s: float) -> None:
        rates = sum(route.sample_rate * len(route.channels) for route in self._inputs)
        needed = duration_s * SAMPLE_BYTES * (rates + PHONE_SAMPLE_RATE * len(self.phones.names))
        self.recordings.mkdir(parents=True, exist_ok=True)
        if (free := shutil.disk_usage(self.recordings).free) < needed:
            raise Incomplete(
                f"The disk is too full: the next recordings need {needed / 1e6:.1f} MB in {self.recordings}, "
                f"and {free / 1e6:.1f} MB is free. Free some space, then run the same command."
            )

    def _perform(self, playback: Playback, job: _Job) -> dict[str, list[Path]]:
        """Play a take once, since its lost clips are retaken, and a check until no phone has missed it."""
        if not job.is_check:
            self.phones.wait_for(job.recorders)
            return self._perform_once(playback, job)
        for _ in range(CHECK_ATTEMPTS):
            self.phones.gather(job.recorders)
            files = self._perform_once(playback, job)
            if not self.phones.interrupted:
                return files
            warn(f"{', '.join(f'`{name}`' for name in self.phones.interrupted)} missed some of the check.")
        raise Incomplete(f"{CHECK_FAILED}{listed(self.lost)}")

    def _perform_once(self, playback: Playback, job: _Job) -> dict[str, list[Path]]:
        with ExitStack() as streams:
            streams.callback(self.phones.abandon)
            output = Output(playback)
            streams.callback(output.process.close)
            output.wait_until_running()
            inputs = []
            routes = [route.only(job.recorders) for route in self._inputs]
            # Open one at a time: listing ALSA's devices opens each, which hides it from other processes.
            for route in (route for route in routes if route.channels):
                inputs.append(streams.enter_context(closing(Input(route, job.folder, job.stem))))
                inputs[-1].process.wait_for("opened", meanwhile=output.check)
            self.phones.start(job.folder, job.stem, job.recorders, is_check=job.is_check)
            for each in inputs:
                each.process.wait_for("callbacks", meanwhile=output.check)
            self._follow(output, inputs, job)
            output.process.close()
            for each in inputs:
                each.close()
            files = self.phones.finish()
        self.lost = self.phones.interrupted | self.lost
        self.streams = [output.report(), *(each.report() for each in inputs)]
        _report_quality(self.streams, inputs)
        self.handed_over_s = {
            name: output.process.status["began_at"] - each.process.status["began_at"]
            for each in inputs
            for name in each.files
            if "began_at" in each.process.status
        }
        return files | {
            name: [file.path] if file.path else [] for each in inputs for name, file in each.files.items()
        }

    def _follow(self, output: Output, inputs: Sequence[Input], job: _Job) -> None:
        """Play to the end, watching every device."""
        total_s, started = output.playback.duration_s, False
        problems: dict[str, str | None] = {}
        # A sound check diagnoses silence itself, in more detail, so it is not reported here.
        had_sound = never if job.is_check else output.had_sound
        with Display() as display:
            while output.position_s < total_s:
                output.check()
                readings = [reading for each in inputs for reading in each.readings(had_sound)]
                readings += self.phones.readings(had_sound)
                self.lost = {r.recorder: r.problem for r in readings if r.lost and r.problem}
                if self.lost and (job.is_check or len(self.lost) == len(readings)):
                    raise Incomplete(f"{CHECK_FAILED if job.is_check else NONE_LEFT}{listed(self.lost)}")
                _report_changes(readings, problems)
                if not started:
                    say(f"{job.title}: playing {clock(total_s)} on `{self._output.device.name}`.")
                    output.start()
                    started, self.began_at = True, time.time()
                progress = Progress(job.title, output.position_s, total_s, job.then_s)
                display.show_take(progress, readings)
                self.phones.show(progress)
                time.sleep(REFRESH_S)


def _joined(paths: Sequence[Path]) -> Audio:
    parts = [read_wav(path) for path in paths]
    rate = parts[0].sample_rate
    return Audio(np.concatenate([part.resampled(rate).samples for part in parts]), rate)


def _report_changes(readings: Sequence[Reading], problems: dict[str, str | None]) -> None:
    for reading in readings:
        if reading.problem and reading.problem != problems.get(reading.recorder):
            warn(f"`{reading.recorder}` is down: {reading.problem}. Playback carries on.")
        elif problems.get(reading.recorder) and not reading.problem:
            say(f"`{reading.recorder}` is back.")
        problems[reading.recorder] = reading.problem


def _report_quality(streams: Sequence[StreamReport], inputs: Sequence[Input]) -> None:
    for dropouts in filter(None, (stream.dropouts for stream in streams)):
        warn(f"{dropouts} Close other programs if this repeats.")
    for name, meter in (item for each in inputs for item in each.meters.items()):
        if to_db(meter.highest) > CLIPPING_DB:
            warn(f"`{name}` reached full scale, so some of its recording may be clipped.")
