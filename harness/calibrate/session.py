"""Gets a recording of the sweeps from each of a session's recorders, playing only for those that lack one."""

import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.acoustics.locate import NoSweeps, UnusableRecording
from harness.acoustics.measure import MeterReading
from harness.acoustics.profile import Profile, Weighting
from harness.acoustics.sweep import make_sweeps, read_sweep
from harness.calibrate.profiles import ProfileFolder
from harness.config.session import Session, load_session
from harness.errors import InputError
from harness.io.audio import write_wav
from harness.io.storage import key_of, seed_of, slug, write_text
from harness.io.terminal import ask, say
from harness.io.yaml import suggest
from harness.plan import make_plan
from harness.rig.recorders import Recorder, SimulatedRecorder
from harness.run.room import ask_to_start, make_rig
from harness.run.takes import speech_of

BELOW_GAIN_DB = 6
"""Sweeps that peak this far below the playback gain are about as loud as the loudest speech."""


@dataclass(frozen=True)
class CalibrateOptions:
    """See `harness calibrate --help`."""

    out: Path | None = None
    recorders: Sequence[str] = ()
    condition: str | None = None
    readings: Sequence[tuple[str | None, float]] = ()
    weighting: Weighting = "A"
    peak_db: float | None = None
    sweep: Path | None = None
    again: bool = False
    unattended: bool = False

    def meters(self, recorders: Sequence[str]) -> dict[str, MeterReading]:
        """The meter reading for each recorder. One that names no recorder applies to all that have none."""
        readings = dict(self.readings)
        if readings and self.sweep:
            raise InputError(
                "--spl needs the pink noise that `harness calibrate` plays. Remove it, or --sweep."
            )
        _check_names("--spl", filter(None, readings), recorders)
        found = {name: readings.get(name, readings.get(None)) for name in recorders}
        return {name: MeterReading(db_spl, self.weighting) for name, db_spl in found.items() if db_spl}


@dataclass(frozen=True)
class CalibrationResult:
    folder: ProfileFolder
    profiles: dict[str, Profile]
    lacking: list[str]
    """For each recorder with no profile: why, and what to do."""


def calibrate_recording(recording: Path, options: CalibrateOptions) -> CalibrationResult:
    """Measure one recording of a sweep that another program played."""
    if not options.sweep:
        raise InputError(
            f"{recording} is not a session. To measure a recording, name what was played in --sweep."
        )
    name, sweeps = recording.stem, read_sweep(options.sweep)
    out = options.out or recording.parent / "calibration" / name
    folder = ProfileFolder(out, sweeps, None, options.meters([name]))
    try:
        return CalibrationResult(folder, {name: folder.analyse(name, recording)}, [])
    except UnusableRecording as error:
        raise InputError(f"{recording} cannot be measured: {error}.") from None


def calibrate_session(path: Path, options: CalibrateOptions) -> CalibrationResult:
    """Measure the recorders of the session file at `path`."""
    return _Calibration(path, load_session(path), options).run()


def _check_names(option: str, names: Iterable[str], known: Sequence[str]) -> None:
    for name in names:
        if name not in known:
            raise InputError(f"{option}: there is no `{name}`. {suggest(name, known)}")


class _Calibration:
    def __init__(self, path: Path, session: Session, options: CalibrateOptions) -> None:
        self.path, self.session, self.options = path, session, options
        self.condition = options.condition or next(iter(session.conditions))
        _check_names("--condition", [self.condition], list(session.conditions))
        self.names = self._chosen()
        self.recorders = [session.recorder(name, self.condition) for name in self.names]
        peak_db = self._peak_db()
        self.code = seed_of(session.seed, self.condition, peak_db)
        sweeps = read_sweep(options.sweep) if options.sweep else make_sweeps(peak_db, self.code)
        name = f"{path.stem}-{slug(self.condition)}" if len(session.conditions) > 1 else path.stem
        out = options.out or path.parent / "calibration" / name
        self.folder = ProfileFolder(out, sweeps, self.condition, options.meters(self.names))
        self.playback = options.sweep or out / "playback" / "sweeps.wav"
        self.recordings = out / "recordings"
        self.profiles: dict[str, Profile] = {}
        self.reasons: dict[str, str] = {}

    def run(self) -> CalibrationResult:
        for name in self.names:
            self.folder.earlier(name)  # This refuses to overwrite a user's file, before anything is played.
        if not self.options.sweep:
            write_wav(self.playback, self.folder.sweeps.playback)
        self._simulate()
        if not self.options.again:
            for recorder in (recorder for recorder in self.recorders if recorder.in_room):
                stored = recorder.recordings(self.recordings, takes=(), scenes=())
                self._analyse(recorder, [*stored, *recorder.delivered(self.folder.path.resolve())])
        self._play()
        lacking = [self._instruction(recorder) for recorder in self._lacking()]
        profiles = {name: self.profiles[name] for name in self.names if name in self.profiles}
        return CalibrationResult(self.folder, profiles, lacking)

    def _chosen(self) -> list[str]:
        session = self.session
        _check_names("--recorder", self.options.recorders, list(session.recorders))
        originals = [recorder.name for recorder in session.rig if not recorder.twin_of]
        names = list(dict.fromkeys(self.options.recorders)) or originals
        if not names:
            raise InputError(f"{self.path} has no recorder to calibrate. Add one under `recorders`.")
        if self.options.sweep and (others := [name for name in names if not session.recorder(name).by_hand]):
            raise InputError(
                f"--sweep is for `files:` recorders, and `{others[0]}` is not one. Use --recorder."
            )
        return names

    def _peak_db(self) -> float:
        ceiling_db = self.session.loudspeaker.ceiling_db if self.session.loudspeaker else 0.0
        if self.options.peak_db is None:
            return min(self.session.playback.gain_db - BELOW_GAIN_DB, ceiling_db)
        if self.options.peak_db > ceiling_db:
            raise InputError(f"--peak-db passes the loudspeaker's ceiling of {ceiling_db:g} dBFS. Lower it.")
        return self.options.peak_db

    def _lacking(self) -> list[Recorder]:
        return [recorder for recorder in self.recorders if recorder.name not in self.profiles]

    def _analyse(
        self, recorder: Recorder, recordings: Iterable[Path], handed_over_s: float | None = None
    ) -> None:
        """Measure the newest recording that holds the sweeps. If it is spoilt, an older one is not used."""
        name, passed_over = recorder.name, []
        for recording in sorted(recordings, key=lambda path: (path.stat().st_mtime, path), reverse=True):
            try:
                self.profiles[name] = self.folder.analyse(name, recording, recorder.channel, handed_over_s)
                return
            except NoSweeps as error:
                passed_over.append(f"{recording.name}: {error}.")
            except UnusableRecording as error:
                self.reasons[name] = f"{recording.name}: {error}."
                return
        self.reasons[name] = " ".join(passed_over[:3])

    def _simulate(self) -> None:
        if not (simulated := [each for each in self.recorders if isinstance(each, SimulatedRecorder)]):
            return
        plan = make_plan(self.path, session=self.session)
        with tempfile.TemporaryDirectory() as temporary:
            # The noise is set for the first target's speech, as it is in a run.
            first = speech_of(plan.targets[0], lambda clip_id: plan.playlist[clip_id].load(), Path(temporary))
            speech = first.spectrum.amplified(self.session.playback.gain_db)
            for recorder in simulated:
                seed, out = seed_of(self.code, recorder.name), Path(temporary, "simulation.wav")
                recorder.record_sweeps(self.playback, out, seed, speech, plan.sample_rate)
                self._analyse(recorder, [out], handed_over_s=0.0)

    def _play(self) -> None:
        """Play the sweeps if needed. File recorders get them once, as their files may still be on the way."""
        session, options = self.session, self.options
        live = [recorder for recorder in self._lacking() if recorder.live]
        by_hand = [recorder.name for recorder in self._lacking() if recorder.by_hand]
        played = self.playback.with_name(f".played-{key_of(self.code)}")
        for_files = by_hand and (options.again or not played.exists())
        if options.sweep or not session.loudspeaker or not (live or for_files):
            return
        with make_rig(session, live, self.recordings) as rig:
            if prompt := session.conditions[self.condition].prompt:
                (say if options.unattended else ask)(f"Condition `{self.condition}`: {prompt}")
            rig.sound_check(self.playback)
            ask_to_start(by_hand, unattended=options.unattended)
            say("Keep quiet. With a level meter, read it beside the recorders late in the 6 s of noise.")
            recorded = rig.play(self.playback, "sweeps", title="Sweeps")
        write_text(played, "")
        for recorder in live:
            self._analyse(recorder, recorded.get(recorder.name, []), rig.handed_over_s.get(recorder.name))

    def _instruction(self, recorder: Recorder) -> str:
        can_play = bool(self.session.loudspeaker) and not self.options.sweep
        advice = recorder.sweep_advice(self.playback, can_play)
        return " ".join(filter(None, [f"`{recorder.name}`:", self.reasons.get(recorder.name), advice]))
