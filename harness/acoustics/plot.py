"""One picture of a calibration: impulse response, decay, frequency response and noise floor."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from harness.acoustics.measure import Measurement
from harness.io.storage import replacing

BLUE, ORANGE, GREY = "#0072b2", "#d55e00", "#b8bec4"


def plot_measurement(path: Path, measurement: Measurement) -> None:
    figure = Figure(figsize=(10, 6.5), layout="constrained")
    figure.suptitle(measurement.measured.recorder, parse_math=False, fontweight="bold")
    for axes, draw in zip(figure.subplots(2, 2).flat, (_impulse, _decay, _response, _noise), strict=True):
        axes.grid(color="#e6e8ea")
        axes.spines[["top", "right"]].set_visible(False)
        draw(axes, measurement)
    with replacing(path) as partial:
        figure.savefig(partial, dpi=110)


def _impulse(axes: Axes, measurement: Measurement) -> None:
    response = measurement.impulse.response
    early = response.samples[: response.sample_rate // 20]
    times_ms = 1000 * (np.arange(len(early)) / response.sample_rate - response.direct_s)
    axes.plot(times_ms, early / np.abs(early).max(), color=BLUE, linewidth=0.7)
    title = f"Impulse response: direct to reverberant {measurement.measured.direct_to_reverberant_db:+} dB"
    axes.set(title=title, xlabel="ms after the direct sound", ylabel="relative to the peak")


def _decay(axes: Axes, measurement: Measurement) -> None:
    response, curve_db = measurement.impulse.response, measurement.decay.curve_db
    rate, step = response.sample_rate, response.sample_rate // 500
    shown = response.samples[: max(2 * len(curve_db), rate // 5)]
    energy = np.add.reduceat(np.square(shown), np.arange(0, len(shown), step)) + 1e-30
    energy_db = 10 * np.log10(energy / energy.max())
    axes.plot(np.arange(len(energy)) * step / rate, energy_db, color=GREY, label="energy")
    axes.plot(np.arange(len(curve_db)) / rate, curve_db, color=BLUE, label="still to come, less noise")
    rt60_s = measurement.measured.rt60_s
    title = f"Decay: RT60 {rt60_s:.2f} s" if rt60_s else "Decay: no RT60"
    axes.set(title=title, xlabel="s", ylabel="dB", ylim=(-90, 3))
    axes.legend(frameon=False)


def _response(axes: Axes, measurement: Measurement) -> None:
    measured = measurement.measured
    _by_frequency(axes, measured.frequency_response_db)
    title = "Frequency response"
    if measured.bandwidth_hz:
        title += ": usable from {:.0f} to {:.0f} Hz".format(*measured.bandwidth_hz)
        for edge_hz in measured.bandwidth_hz:
            axes.axvline(edge_hz, color=ORANGE, linestyle="--", linewidth=1)
    axes.set(title=title, ylabel="dB relative to the speech band", ylim=(-45, 15))


def _noise(axes: Axes, measurement: Measurement) -> None:
    measured = measurement.measured
    title = "Noise floor: not recorded"
    if measurement.profile.noise_floor_db and measured.noise_dbfs is not None:
        _by_frequency(axes, measurement.profile.noise_floor_db)
        title = f"Noise floor: {measured.noise_dbfs} dBFS"
    if measured.noise_db_spl is not None:
        title += f", {measured.noise_db_spl} dB({measured.meter_weighting}) SPL"
    axes.set(title=title, ylabel="dBFS in each third of an octave")


def _by_frequency(axes: Axes, curve_db: dict[float, float]) -> None:
    axes.semilogx(list(curve_db), list(curve_db.values()), color=BLUE, marker=".")
    axes.xaxis.set_major_formatter(EngFormatter(unit="Hz"))
    axes.set_xlim(18, 24_000)
