"""The RT60 of `harness calibrate` beside pyrato's, on a real recording of a sweep and on measured rooms.

python -m benchmarks.calibration_rt60 $OTA_HARNESS_DATA
"""

import tempfile
from pathlib import Path

import click
import numpy as np
import pyfar
import pyrato

from harness.acoustics.locate import find_sweeps
from harness.acoustics.measure import measure
from harness.acoustics.profile import Measured
from harness.acoustics.sweep import Sweeps, make_sweeps, read_sweep
from harness.io.audio import read_audio, write_wav
from harness.rig.simulated import SimulateSpec, simulate


def t30_s(curve: pyfar.TimeData) -> float:
    return float(np.squeeze(pyrato.parameters.reverberation_time_linear_regression(curve, T="T30")))


def read_signal(path: Path) -> pyfar.Signal:
    audio = read_audio(path)
    return pyfar.Signal(audio.samples.astype(float), audio.sample_rate)


def real_sweep(data: Path) -> tuple[float | None, float]:
    """Our RT60, and that of pyfar's deconvolution and pyrato's fit, which share no analysis with ours."""
    played, recorded = data / "sweep/played.flac", data / "sweep/recorded.flac"
    sweep, recording = read_signal(played), read_signal(recorded)
    padded = pyfar.dsp.pad_zeros(sweep, recording.n_samples - sweep.n_samples)
    inverse = pyfar.dsp.RegularizedSpectrumInversion.from_frequency_range(padded, (20, 22_000)).invert
    response = pyfar.dsp.convolve(recording, inverse, mode="cyclic")
    peak, rate = int(np.abs(response.time).argmax()), int(response.sampling_rate)
    decay = pyfar.Signal(response.time[0, peak - rate // 200 : peak + rate], rate)
    theirs = t30_s(pyrato.edc.energy_decay_curve_chu_lundeby(decay))
    return _measured(recorded, read_sweep(played)).rt60_s, theirs


def measured_room(room: Path, folder: Path) -> tuple[float | None, float]:
    """Our RT60 from simulated noisy sweeps through a room, and pyrato's from its impulse response."""
    sweeps = make_sweeps(-18, code=0)
    write_wav(folder / "sweeps.wav", sweeps.playback)
    simulate(
        folder / "sweeps.wav", SimulateSpec(room=room, snr_db=30, drift_ppm=100), 0, folder / "heard.wav"
    )
    # These responses have no noise floor to compensate, and Lundeby's method fails on some for want of one.
    curve = pyrato.edc.schroeder_integration(read_signal(room))
    theirs = t30_s(pyfar.TimeData(curve.time / curve.time.max(), curve.times))
    return _measured(folder / "heard.wav", sweeps).rt60_s, theirs


def _measured(recording: Path, sweeps: Sweeps) -> Measured:
    return measure(find_sweeps(recording, sweeps), sweeps, recording.stem).measured


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(data: Path) -> None:
    def show(name: str, ours: float | None, theirs: float) -> float:
        difference = ours / theirs - 1 if ours else np.inf
        click.echo(f"{name:20} ours {ours} s, pyrato {theirs:.3f} s, {difference:+.1%}")
        return abs(difference)

    show("real sweep", *real_sweep(data))
    with tempfile.TemporaryDirectory() as folder:
        rooms = sorted(data.glob("rooms/*.flac"))
        differences = np.array([show(room.stem, *measured_room(room, Path(folder))) for room in rooms])
    click.echo(
        f"{len(rooms)} rooms: median {np.median(differences):.1%}, worst {differences.max():.1%}, "
        f"{np.sum(differences <= 0.1)} within 10%"
    )


if __name__ == "__main__":
    main()
