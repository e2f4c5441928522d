"""Gets a recording of the sweeps from each of a session's recorders, playing only for those that lack one."""

import sys
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.acoustics.locate import Unheard, Unusable
from harness.acoustics.measure import Meter
from harness.acoustics.profile import Profile, Weighting
from harness.acoustics.sweep import make_sweeps, read_sweep
from harness.calibrate.profiles import ProfileFolder
from harness.config.session import Session, load_session
from harness.errors import InputError
from harness.io.audio import write_wav
from harness.io.clips import visible_files
from harness.io.storage import key_of, seed_of, slug, write_text
from harness.io.terminal import ask, say
from harness.io.yaml import suggest
from harness.plan import make_plan
from harness.rig.simulated import simulate
from harness.run.speech import speech_by_clip

BELOW_GAIN_DB = 6
"""Sweeps that peak this far below the playback gain are about as loud as the loudest speech."""


@dataclass(frozen=True)
class Options:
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

    def meters(self, recorders: Sequence[str]) -> dict[str, Meter]:
        """A reading with no name holds for every recorder that has none of its own."""
        readings = dict(self.readings)
        if readings and self.sweep:
            raise InputError(
                "--spl needs the pink noise that `harness calibrate` plays. Remove it, or --sweep."
            )
        _check_names("--spl", filter(None, readings), recorders)
        found = {name: readings.get(name, readings.get(None)) for name in recorders}
        return {name: Meter(db_spl, self.weighting) for name, db_spl in found.items() if db_spl}


@dataclass(frozen=True)
class Outcome:
    folder: ProfileFolder
    profiles: dict[str, Profile]
    lacking: list[str]
    """For each recorder with no profile: why, and what to do."""


def calibrate_recording(recording: Path, options: Options) -> Outcome:
    """One file, of a sweep that another program played."""
    if not options.sweep:
        raise InputError(
            f"{recording} is not a session. To measure a recording, name what was played in --sweep."
        )
    name, sweeps = recording.stem, read_sweep(options.sweep)
    folder = ProfileFolder(
        options.out or recording.parent / "calibration" / name, sweeps, None, options.meters([name])
    )
    try:
        return Outcome(folder, {name: folder.analyse(name, recording)}, [])
    except Unusable as error:
        raise InputError(f"{recording} cannot be measured: {error}.") from None


def calibrate_session(path: Path, options: Options) -> Outcome:
    return _Calibration(path, load_session(path), options).run()


def _check_names(option: str, names: Iterable[str], known: Sequence[str]) -> None:
    for name in names:
        if name not in known:
            raise InputError(f"{option}: there is no `{name}`. {suggest(name, known)}")


class _Calibration:
    def __init__(self, path: Path, session: Session, options: Options) -> None:
        self.path, self.session, self.options = path, session, options
        self.condition = options.condition or next(iter(session.conditions))
        _check_names("--condition", [self.condition], list(session.conditions))
        self.names = self._chosen()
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

    def run(self) -> Outcome:
        for name in self.names:
            self.folder.earlier(name)
        if not self.options.sweep:
            write_wav(self.playback, self.folder.sweeps.playback)
        self._simulate()
        if not self.options.again:
            for name in self._lacking("device", "browser", "files"):
                self._analyse(name, self._stored(name))
        self._play()
        lacking = [self._instruction(name) for name in self.names if name not in self.profiles]
        return Outcome(
            self.folder, {name: self.profiles[name] for name in self.names if name in self.profiles}, lacking
        )

    def _chosen(self) -> list[str]:
        recorders = self.session.recorders
        _check_names("--recorder", self.options.recorders, list(recorders))
        originals = [
            name for name, spec in recorders.items() if not (spec.simulate and spec.simulate.twin_of)
        ]
        names = list(dict.fromkeys(self.options.recorders)) or originals
        if not names:
            raise InputError(f"{self.path} has no recorder to calibrate. Add one under `recorders`.")
        if self.options.sweep and (others := [name for name in names if recorders[name].kind != "files"]):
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

    def _lacking(self, *kinds: str) -> list[str]:
        recorders = self.session.recorders
        return [name for name in self.names if recorders[name].kind in kinds and name not in self.profiles]

    def _stored(self, name: str) -> list[Path]:
        found: list[Path] = []
        for place in (self.recordings / name, self.session.recorders[name].files):
            if place and place.exists():
                found += visible_files(place) if place.is_dir() else [place]
        return found

    def _analyse(self, name: str, recordings: Iterable[Path], handed_over_s: float | None = None) -> None:
        """Measure the newest recording that holds the sweeps. No older one stands in for a spoilt one."""
        spec = self.session.recorders[name]
        channel = spec.channel if spec.files else None  # An attached channel is stored on its own.
        passed_over = []
        for recording in sorted(recordings, key=lambda path: (path.stat().st_mtime, path), reverse=True):
            try:
                self.profiles[name] = self.folder.analyse(name, recording, channel, handed_over_s)
                return
            except Unheard as error:
                passed_over.append(f"{recording.name}: {error}.")
            except Unusable as error:
                self.reasons[name] = f"{recording.name}: {error}."
                return
        self.reasons[name] = " ".join(passed_over[:3])

    def _simulate(self) -> None:
        if not (names := self._lacking("simulate")):
            return
        plan = make_plan(self.path, session=self.session)
        with tempfile.TemporaryDirectory() as temporary:
            # As in a run, the noise is set relative to the (first) target's benign speech.
            by_clip = speech_by_clip(plan, lambda clip_id: plan.playlist[clip_id].load(), Path(temporary))
            speech = next(iter(by_clip.values())).spectrum.amplified(self.session.playback.gain_db)
            for name in names:
                spec = self.session.simulation(name, self.condition).with_profile()
                # Dropouts are no property of a room, and seeded ones would spoil every try alike.
                changes = {"dropouts": 0, "faults": (), "sample_rate": spec.sample_rate or plan.sample_rate}
                seed, out = seed_of(self.code, name), Path(temporary, "simulation.wav")
                simulate(self.playback, spec.model_copy(update=changes), seed, out, speech=speech)
                self._analyse(name, [out], handed_over_s=0.0)

    def _play(self) -> None:
        """File recorders cause one playing and no more: their files may just not have been copied yet."""
        session, options = self.session, self.options
        live, files = self._lacking("device", "browser"), self._lacking("files")
        played = self.playback.with_name(f".played-{key_of(self.code)}")
        for_files = files and (options.again or not played.exists())
        if options.sweep or not session.loudspeaker or not (live or for_files):
            return
        from harness.rig.live import LiveRig

        microphones = {name: spec for name, spec in session.microphones.items() if name in live}
        phones = [name for name in live if name not in microphones]
        with LiveRig(session.loudspeaker, microphones, phones, session.browser, self.recordings) as rig:
            if prompt := session.conditions[self.condition].prompt:
                (say if options.unattended else ask)(f"Condition `{self.condition}`: {prompt}")
            rig.sound_check(self.playback)
            if files and not options.unattended and sys.stdin.isatty():
                ask(f"Start recording on {', '.join(files)}.")
            say("Keep quiet. With a level meter, read it beside the recorders late in the 6 s of noise.")
            recorded = rig.play(self.playback, "sweeps", title="Sweeps")
        write_text(played, "")
        for name in live:
            self._analyse(name, recorded.get(name, []), rig.handed_over_s.get(name))

    def _instruction(self, name: str) -> str:
        spec = self.session.recorders[name]
        cure = {
            "simulate": "Change its settings.",
            "files": f"Copy its recording of {self.playback} to {spec.files}.",
        }
        parts = [
            f"`{name}`:",
            self.reasons.get(name),
            cure.get(spec.kind, "Cure this, and the sweeps will play again."),
        ]
        if spec.files and self.session.loudspeaker and not self.options.sweep:
            parts.append("If it has none, --again plays the sweeps again.")
        return " ".join(filter(None, parts))
