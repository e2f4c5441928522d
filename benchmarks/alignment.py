"""Start error and clip status against the simulator's truth, through measured rooms.

Run with OTA_HARNESS_DATA set: python benchmarks/alignment.py
"""

import tempfile
from pathlib import Path

import click
import numpy as np
from alignment_trials import CASES, Tally, draw_channel, print_table, rooms, speech_takes, true_starts_s

from harness.align import align
from harness.align.result import Alignment
from harness.io.audio import read_wav, rms, to_db, to_samples
from harness.io.storage import seed_of
from harness.rig.simulated import SimulateSpec, Truth, simulate
from harness.takes import Take


@click.command()
@click.option("--trials", default=44, help="Recordings of each case.")
@click.option("--seed", default=2027, help="Draws the clips and the channels.")
@click.option("--case", "cases", type=click.Choice(list(CASES)), multiple=True, default=list(CASES))
@click.option("--development", is_flag=True, help="Use the rooms that the aligner was developed on.")
def main(trials: int, seed: int, cases: list[str], development: bool) -> None:
    responses = rooms(development)
    rows = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        takes = [speech_takes(folder, 40, seed_of(seed, number))[0] for number in range(4)]
        takes += speech_takes(folder, 8, seed_of(seed), "librispeech-sentences")
        for case in cases:
            tally = Tally()
            for trial in range(trials):
                trial_seed = seed_of(seed, case, trial)
                rng = np.random.default_rng(trial_seed)
                take = takes[rng.integers(len(takes))]
                spec = draw_channel(case, responses[trial % len(responses)], rng)
                truth = simulate(take.playback, spec, trial_seed, folder / "recording.wav")
                alignment = align(folder / "recording.wav", takes)
                if tally.add(take, truth, alignment):
                    describe_misses(take, spec, trial_seed, truth, alignment, folder / "whole.wav")
            rows.append({"case": case} | tally.row())
    print_table(rows)


def describe_misses(
    take: Take, spec: SimulateSpec, seed: int, truth: Truth, alignment: Alignment, out: Path
) -> None:
    """For each dropout in an `ok` clip, say how loud the audio was that it replaced."""
    whole_truth = simulate(take.playback, spec.model_copy(update={"dropouts": 0}), seed, out)
    whole = read_wav(out)
    ok = {placement.clip_id for placement in alignment.placements if placement.status == "ok"}
    for slot in (slot for slot in take.slots if slot.clip_id in ok and not true_starts_s(truth, slot)):
        for fault in truth.faults:
            span_s = max(fault.start_s, slot.start_s), min(fault.end_s, slot.start_s + slot.duration_s)
            if span_s[0] <= span_s[1]:
                first, last = (to_samples(whole_truth.recording_time(s), whole.sample_rate) for s in span_s)
                level_db = to_db(rms(whole.samples[first : last + 1])) - to_db(rms(whole.samples))
                click.echo(
                    f"missed: {1000 * (span_s[1] - span_s[0]):.0f} ms {fault.kind}, at {level_db:+.0f} dB "
                    f"re the recording; gate {spec.gate_db is not None}, codec {spec.codec}"
                )


if __name__ == "__main__":
    main()
