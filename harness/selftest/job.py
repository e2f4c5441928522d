"""Playing the programme once, and judging what each recorder heard of it."""

import tempfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from harness.config.session import PlaybackSpec, load_session
from harness.errors import Incomplete, InputError
from harness.io.storage import seed_of
from harness.io.terminal import say
from harness.rig.attached.devices import check_devices
from harness.rig.attached.streams import StreamReport
from harness.rig.attached.worker import USUAL_RATE
from harness.rig.live import LiveRig
from harness.rig.recorders import AttachedRecorder, Recorder, RecorderSpec, SimulatedRecorder, inputs_of
from harness.rig.simulated import simulate
from harness.rig.specs import BrowserSettings, LoudspeakerSpec
from harness.selftest.checks import Evidence, judge
from harness.selftest.heard import measure
from harness.selftest.outcome import Outcome, RecorderOutcome, claim
from harness.selftest.programme import Programme, write_programme


@dataclass(frozen=True)
class Equipment:
    loudspeaker: LoudspeakerSpec | None
    recorders: Sequence[Recorder]
    browser: BrowserSettings = field(default_factory=BrowserSettings)
    peak_db: float = PlaybackSpec().gain_db
    """The peak of a take whose clips reach full scale. Gain control may leave anything quieter alone."""

    @classmethod
    def of_session(cls, path: Path) -> "Equipment":
        """All of a session's recorders but those that a person starts by hand."""
        session = load_session(path)
        if not (recorders := [recorder for recorder in session.rig if not recorder.by_hand]):
            raise InputError(f"{path} has no `device`, `browser` or `simulate` recorder to test.")
        return cls(
            session.loudspeaker,
            recorders,
            session.browser,
            min(session.playback.gain_db, PlaybackSpec().gain_db),
        )

    @classmethod
    def named(
        cls, loudspeaker: str, microphone: str, channels: Sequence[int], host_api: str | None
    ) -> "Equipment":
        specs = (RecorderSpec(device=microphone, channel=channel, host_api=host_api) for channel in channels)
        recorders = {spec.channel: AttachedRecorder(f"mic-{spec.channel}", spec) for spec in specs}
        return cls(LoudspeakerSpec(device=loudspeaker, host_api=host_api), list(recorders.values()))


@dataclass
class _Played:
    handed_over_s: dict[str, float] = field(default_factory=dict)
    streams: list[StreamReport] = field(default_factory=list)
    stopped: str | None = None


def selftest(equipment: Equipment, duration_s: float, out: Path) -> Outcome:
    """Test the equipment, and write the outcome to `out`. The recordings are deleted."""
    claim(out)
    live = [recorder for recorder in equipment.recorders if recorder.live]
    loudspeaker = equipment.loudspeaker if live else None
    rate, peak_db = USUAL_RATE, equipment.peak_db
    if loudspeaker:
        rate = check_devices(loudspeaker, inputs_of(live).microphones)[0].sample_rate
        peak_db = min(peak_db, loudspeaker.ceiling_db)
    with tempfile.TemporaryDirectory() as temporary:
        programme = write_programme(Path(temporary), rate, peak_db, duration_s)
        recordings = Path(temporary, "recordings")
        played = (
            _play(programme, loudspeaker, live, equipment.browser, recordings) if loudspeaker else _Played()
        )
        outcome = Outcome(streams=[asdict(stream) for stream in played.streams], stopped=played.stopped)
        for recorder in equipment.recorders:
            if isinstance(recorder, SimulatedRecorder):
                path = recordings / recorder.name / "selftest.wav"
                simulate(programme.playback, recorder.settings, seed_of(recorder.name), path)
                played.handed_over_s[recorder.name] = 0.0
            outcome.recorders[recorder.name] = _judge(recorder, recordings, programme, rate, played)
    outcome.save(out)
    return outcome


def _play(
    programme: Programme,
    loudspeaker: LoudspeakerSpec,
    recorders: Sequence[Recorder],
    browser: BrowserSettings,
    recordings: Path,
) -> _Played:
    """A fault that stops the playback is a result too, and what was recorded until then is still judged."""
    inputs = inputs_of(recorders)
    rig = LiveRig(loudspeaker, inputs.microphones, inputs.phones, browser, recordings)
    stop = None
    try:
        with rig:
            rig.phones.gather(inputs.phones)
            say("Keep quiet, and leave the volume alone. You will hear noise, a hum and some high tones.")
            rig.play(programme.playback, "selftest", title="Self-test")
    except Incomplete as error:
        stop = str(error)
    lost = " ".join(f"`{name}` was lost: {why}." for name, why in rig.lost.items())
    return _Played(rig.handed_over_s, rig.streams, lost or stop)


def _judge(
    recorder: Recorder, recordings: Path, programme: Programme, rate: int, played: _Played
) -> RecorderOutcome:
    # A phone that was interrupted leaves several files. What the longest lacks then counts as a dropout.
    recording = max(
        (recordings / recorder.name).glob("*.wav"), key=lambda path: path.stat().st_size, default=None
    )
    heard = measure(recording, programme, played.handed_over_s.get(recorder.name)) if recording else None
    own = [stream for stream in played.streams[1:] if recorder.name in stream.route.channels]
    streams = [*played.streams[:1], *own] if recorder.live else []
    evidence = Evidence(heard, rate, streams) if heard else None
    checks = judge(evidence, timed=recorder.spec.kind != "browser")
    return RecorderOutcome(kind=recorder.spec.kind, device=recorder.spec.device, checks=checks, heard=heard)
