"""What a run assumes of a loudspeaker and a recorder, and whether their figures bear it out."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from harness.rig.attached.playback import TAIL_S
from harness.rig.attached.streams import StreamReport
from harness.rig.bands import arrived
from harness.rig.display import SILENT_DB
from harness.rig.sound_check import LOW_SNR_DB, PERMISSION
from harness.selftest.heard import Gain, Heard
from harness.selftest.programme import QUIET_DB

MAX_RATE_ERROR_PPM = 2000
MAX_COUNTED_ERROR = 0.02  # the computer's clock times a stream only roughly
MAX_DRIFT_PPM = 500
MAX_LATENCY_S = TAIL_S - 0.25
LOWEST_HZ = 250
LEAST_SHARE_OF_RATE = 1 / 3
MAX_GAIN_CHANGE_DB = 2
MAX_SUPPRESSION_DB = 3
MAX_FADING_DB = 6

ENHANCEMENTS = (
    "Turn it off in the device's settings: `Audio enhancements` on Windows, `Mic Mode` on macOS, "
    "or the sound server's `echo-cancel` module on Linux."
)


class Check(BaseModel):
    name: str
    verdict: Literal["passed", "failed", "not measured"]
    figure: str = ""
    advice: str = ""


@dataclass(frozen=True)
class Evidence:
    heard: Heard
    playback_rate: int
    streams: Sequence[StreamReport]
    """The loudspeaker's and this recorder's, where they are attached devices."""


@dataclass(frozen=True)
class Finding:
    figure: str
    passed: bool
    advice: str
    """What it means and what to do, if it has not passed."""


def level(evidence: Evidence) -> Finding:
    heard, take = evidence.heard, evidence.heard.take
    if heard.peak_db < SILENT_DB:
        return Finding("only zeros", False, f"Unmute the recorder. {PERMISSION}")
    if not take:
        advice = (
            "If you heard nothing either, check the loudspeaker's device, channel and volume. If you did, "
            "check the recorder's channel, cable and phantom power, and turn off its echo cancellation."
        )
        return Finding("the markers were not heard", False, advice)
    snr = f"{take.limits.get('snr_db', '')} {take.snr_db:.0f} dB".strip()
    figure = f"peak {heard.peak_db:.0f} dBFS, SNR {snr}"
    if heard.clipped:
        return Finding(figure, False, "It clips. Lower its input gain, or turn the loudspeaker down.")
    return Finding(
        figure, take.snr_db >= LOW_SNR_DB, "The SNR is low. Turn up the loudspeaker, or move closer."
    )


def rates(evidence: Evidence) -> Finding | None:
    heard = evidence.heard
    advice = "A device does not run at the rate that it states. Set `sample_rate` to its real one."
    # Two channels of one interface agree with each other even if its clock is wrong.
    for stream in evidence.streams:
        counted, stated = stream.counted.sample_rate, stream.route.sample_rate
        if counted and abs(counted / stated - 1) > MAX_COUNTED_ERROR:
            figure = f"`{stream.route.device.name}` runs at about {counted:.0f} Hz, not {stated}"
            return Finding(figure, False, advice)
    if heard.clock_ppm is None:
        return None
    if abs(heard.clock_ppm) > MAX_RATE_ERROR_PPM:
        true_rate = heard.sample_rate * (1 + heard.clock_ppm / 1e6)
        figure = f"records {true_rate:.0f} samples in a second of playback, not {heard.sample_rate}"
        return Finding(figure, False, advice)
    return Finding(f"plays at {evidence.playback_rate} Hz, records at {heard.sample_rate} Hz", True, advice)


def band(evidence: Evidence) -> Finding | None:
    tones_db, rate = evidence.heard.tones_db, min(evidence.playback_rate, evidence.heard.sample_rate)
    if not tones_db:
        return None
    through_hz = [hz for hz, gain_db in tones_db.items() if arrived(gain_db)]
    top_hz = max(hz for hz in tones_db if hz <= LEAST_SHARE_OF_RATE * rate)
    advice = (
        f"At a rate of {rate} Hz, {LOWEST_HZ} to {top_hz:.0f} Hz should arrive. A sound server, Bluetooth or "
        "the hardware cuts some of it off, and a trigger there cannot be tested."
    )
    passed = through_hz[0] <= LOWEST_HZ and through_hz[-1] >= top_hz
    return Finding(f"{through_hz[0]:.0f} to {through_hz[-1]:.0f} Hz", passed, advice)


def latency(evidence: Evidence) -> Finding | None:
    if (latency_s := evidence.heard.latency_s) is None:
        return None
    advice = f"Over {MAX_LATENCY_S:g} s, a recording may stop before its take does. Use a cable, not a radio."
    return Finding(f"{latency_s:.2f} s", latency_s <= MAX_LATENCY_S, advice)


def drift(evidence: Evidence) -> Finding | None:
    if (ppm := evidence.heard.clock_ppm) is None:
        return None
    advice = (
        f"Sound clocks agree within {MAX_DRIFT_PPM} ppm. Check the rates, and the interface's clock source."
    )
    return Finding(f"{round(ppm):+} ppm", abs(ppm) <= MAX_DRIFT_PPM, advice)


def dropouts(evidence: Evidence) -> Finding | None:
    """Judged by the sound itself. What a driver or the clock says only shows whose fault it is."""
    heard = evidence.heard
    if not heard.take:
        return None
    advice = [
        *filter(None, (stream.dropouts for stream in evidence.streams)),
        "A run would retake the clips that are hit. Close other programs, and avoid Bluetooth and USB hubs.",
    ]
    faults = heard.dropouts or (["some sounds are missing"] if heard.lost else [])
    figure = f"{len(faults)}, first: {faults[0]}" if faults else f"none in {heard.duration_s:.0f} s"
    return Finding(figure, not faults, " ".join(advice))


def gain_control(evidence: Evidence) -> Finding | None:
    """Fast gain control gives a quiet sound more gain than a loud one. A slow one changes both in time."""
    opening, quiet, again = (_relative(evidence, sound) for sound in ("opening", "quiet", "again"))
    advice = f"Gain control or a compressor is on, or the loudspeaker is at its limit. {ENHANCEMENTS}"
    if opening and opening.clear and opening.db < -MAX_GAIN_CHANGE_DB:  # a fall is an echo canceller's mark
        return Finding(f"the first sound gets {_shown(opening)}", False, advice)
    if again and again.clear and abs(again.db) > MAX_GAIN_CHANGE_DB:
        return Finding(f"the last sound gets {_shown(again)}", False, advice)
    if not (quiet and again):
        return None
    return Finding(
        f"a sound {-QUIET_DB} dB quieter gets {_shown(quiet)}", quiet.db <= MAX_GAIN_CHANGE_DB, advice
    )


def noise_suppression(evidence: Evidence) -> Finding | None:
    """Noise suppression turns a steady sound down, and a gate a faint one."""
    gains = {sound: gain for sound in ("steady", "quiet", "faint") if (gain := _relative(evidence, sound))}
    advice = f"Noise suppression or a gate is on, and can remove a trigger. {ENHANCEMENTS}"
    for sound, gain in gains.items():
        if gain.db < -MAX_SUPPRESSION_DB:
            return Finding(f"a {sound} sound gets {_shown(gain)}", False, advice)
    control = gain_control(evidence)
    if "steady" not in gains or (control and not control.passed):  # which may make up for the suppression
        return None
    return Finding(f"a steady sound gets {_shown(gains['steady'])}", True, advice)


def echo_cancellation(evidence: Evidence) -> Finding | None:
    """A canceller learns to remove the loudspeaker. Gain control turns it down too, but only when loud."""
    if not (opening := [gain for gain in evidence.heard.gains["opening"] if gain.clear]):
        return None
    first = max(opening, key=lambda gain: gain.db)
    loud, quiet = _settled(evidence, "loud"), _settled(evidence, "quiet")
    early = quiet if quiet.clear and quiet.db > loud.db else loud
    later = min(early, _settled(evidence, "again"), key=lambda gain: gain.db)  # some take long to learn
    passed = later.db >= first.db - MAX_FADING_DB
    if passed and not later.clear:
        return None
    advice = f"The loudspeaker fades from the recording, as under echo cancellation. {ENHANCEMENTS}"
    change = Gain(db=later.db - first.db, clear=later.clear)
    return Finding(f"later sounds get {_shown(change)}", passed, advice)


CHECKS: tuple[Callable[[Evidence], Finding | None], ...] = (
    level,
    rates,
    band,
    latency,
    drift,
    dropouts,
    gain_control,
    noise_suppression,
    echo_cancellation,
)


def judge(evidence: Evidence | None, *, timed: bool) -> list[Check]:
    """Every check, or all but the latency if the recording's start is not `timed`, as a phone's is not."""
    checks = []
    for check in (check for check in CHECKS if timed or check is not latency):
        name, found = check.__name__.replace("_", " "), check(evidence) if evidence else None
        if found is None:
            checks.append(Check(name=name, verdict="not measured"))
        elif found.passed:
            checks.append(Check(name=name, verdict="passed", figure=found.figure))
        else:
            checks.append(Check(name=name, verdict="failed", figure=found.figure, advice=found.advice))
    return checks


def _settled(evidence: Evidence, sound: str) -> Gain:
    """The median of a sound's last three seconds, which one dropout or slammed door leaves alone."""
    last = sorted(evidence.heard.gains[sound][-3:], key=lambda gain: gain.db)
    return last[len(last) // 2] if last else Gain(db=math.inf, clear=False)


def _relative(evidence: Evidence, sound: str) -> Gain | None:
    """A sound's gain over the loud one's. None if a dropout may explain it, or if noise hides it."""
    loud, gain = _settled(evidence, "loud"), _settled(evidence, sound)
    change_db = gain.db - loud.db
    broken = abs(change_db) > MAX_GAIN_CHANGE_DB and {"loud", sound} & set(evidence.heard.lost)
    # A sound that was not found tells something only if its gain is too low even at the most.
    known = loud.clear and (gain.clear or change_db < -MAX_SUPPRESSION_DB)
    return Gain(db=change_db, clear=gain.clear) if known and not broken else None


def _shown(gain: Gain) -> str:
    return f"{'' if gain.clear else 'at most '}{round(gain.db, 1) + 0:+.1f} dB"
