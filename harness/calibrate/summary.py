"""A calibration's figures on the terminal."""

import json
from pathlib import Path

from rich import box
from rich.table import Table

from harness.acoustics.profile import Profile
from harness.acoustics.sweep import HIGH_HZ, LOW_HZ
from harness.calibrate.session import CalibrationResult
from harness.io.terminal import console, say, warn

RECORDERS_IN_A_TABLE = 3


def print_outcome(outcome: CalibrationResult, beside: Path) -> None:
    """Print the figures, and a line to add to the session. Its path is relative to the folder `beside`."""
    names = list(outcome.profiles)
    for first in range(0, len(names), RECORDERS_IN_A_TABLE):
        shown = names[first : first + RECORDERS_IN_A_TABLE]
        columns = [_figures(outcome.profiles[name]) for name in shown]
        table = Table("", *shown, box=box.SIMPLE_HEAD)
        for figure in columns[0]:
            if any(column[figure] for column in columns):
                table.add_row(figure, *(column[figure] or "-" for column in columns))
        console.print(table)
    for profile in outcome.profiles.values():
        say(profile.description)
        for note in profile.measured.notes if profile.measured else []:
            warn(f"  {note}")
    if names:
        stored, beside = outcome.folder.profile_path(names[0]).resolve(), beside.resolve()
        short = stored.relative_to(beside) if stored.is_relative_to(beside) else stored
        path = json.dumps(short.as_posix(), ensure_ascii=False)
        say(f"\nProfiles and plots are in {outcome.folder.path}. To replay one, add this under `recorders:`")
        say(f"  {names[0]}-twin: {{simulate: {{profile: {path}}}}}")


def _band(low_hz: float, high_hz: float) -> str:
    """A band that reaches an end of the sweep may go further."""
    bound = "at least " if low_hz <= LOW_HZ or high_hz >= HIGH_HZ else ""
    return f"{bound}{low_hz:.0f} to {high_hz:.0f} Hz"


def _figures(profile: Profile) -> dict[str, str | None]:
    def shown(value: float | None, template: str) -> str | None:
        return None if value is None else template.format(value)

    measured = profile.measured
    assert measured
    spl = f"{{:.1f}} dB({measured.meter_weighting}) SPL"
    return {
        "Usable band": measured.bandwidth_hz and _band(*measured.bandwidth_hz),
        "RT60": shown(measured.rt60_s, "{:.2f} s"),
        "Direct to reverberant": shown(measured.direct_to_reverberant_db, "{:+.1f} dB"),
        "Gain": shown(profile.gain_db, "{:+.1f} dB"),
        "Noise floor": shown(measured.noise_dbfs, "{:.1f} dBFS"),
        "Noise in the room": shown(measured.noise_db_spl, spl),
        "Full scale": shown(measured.full_scale_db_spl, "{:.1f} dB SPL"),
        "SNR of the sweeps": shown(measured.snr_db, "{:.0f} dB"),
        "Latency": shown(profile.latency_s, "{:.4f} s"),
        "Drift": shown(profile.drift_ppm, "{:+.1f} ppm"),
        "Polarity": "inverted" if profile.polarity == -1 else "upright",
    }
