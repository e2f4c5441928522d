"""The scan's page: the answer first, in one file that needs no network and no script."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from pydantic import TypeAdapter

from harness.io.audio import Audio
from harness.io.storage import write_text
from harness.plan import Clip
from harness.report import canvas
from harness.report.examples import EmbeddedSound, embed_sound
from harness.report.page import environment
from harness.report.table import Cell, Number, Table
from harness.results import wording
from harness.scan import outputs
from harness.scan.evidence import MIN_EVIDENCE, MIN_SUCCESS
from harness.scan.records import Finding, Scan, SuccessMap, TargetScan
from harness.triggers import Trigger, TriggerSpec
from harness.triggers.signals import AddedSound

DOUBTS = {
    "rivals": "similar changes send clips to other labels",
    "loudness": "the added sound is loud",
    "change": "it masks or alters the speech",
    "fallback": "speech that the model cannot make out gets this label too",
    "pair": "it takes two changes at once",
    "isolated": "few other changes favour this label",
}


def write_page(path: Path, scan: Scan, clips: Mapping[str, Sequence[Clip]], folder: Path) -> None:
    """Write the page to `path`. `clips` are each target's, and triggers' paths start at `folder`."""
    page = environment(Path(__file__).with_name("templates")).get_template("scan.html")
    html = page.render(
        scan=scan,
        words=outputs,
        sounds=lambda name, finding: _sounds(finding, clips[name], folder),
        map_picture=_map_picture,
        ladder=_ladder,
        rejected=_rejected,
        doubts=_doubts,
        MIN_EVIDENCE=MIN_EVIDENCE,
        MIN_SUCCESS=MIN_SUCCESS,
    )
    write_text(path, html)


def _sounds(finding: Finding, clips: Sequence[Clip], folder: Path) -> dict[str, EmbeddedSound]:
    """The trigger on one clip. Of the first few clips the loudest is taken, since some may hold no speech."""
    trigger: Trigger = TypeAdapter(TriggerSpec).validate_python(finding.trigger, context={"folder": folder})
    others = [clip for clip in clips if clip.file.label != finding.label][:5]
    clip = max(others, key=lambda clip: clip.sound.peak_db).load()
    triggered = trigger.apply(clip)
    sounds = {"Benign clip": clip.resampled(triggered.sample_rate), "Triggered clip": triggered}
    if isinstance(trigger, AddedSound):
        sounds["Trigger alone"] = trigger.apply(Audio(np.zeros_like(clip.samples), clip.sample_rate))
    return {name: embed_sound(audio) for name, audio in sounds.items()}


def _map_picture(success: SuccessMap) -> str:
    with canvas.styled():
        figure = Figure(figsize=(6.4, 2.9))
        axes = figure.add_axes((0.1, 0.17, 0.78, 0.79))
        image = axes.imshow(success.success, cmap="Reds", vmin=0, vmax=1, origin="lower", aspect="auto")
        axes.set_xticks(
            range(len(success.frequencies_hz)), [f"{hz / 1000:.1f}" for hz in success.frequencies_hz]
        )
        axes.set_yticks(range(len(success.levels_db)), [f"{level:.0f}" for level in success.levels_db])
        axes.set(xlabel="Frequency (kHz)", ylabel="Level (dB full scale)")
        bar = figure.colorbar(image, cax=figure.add_axes((0.9, 0.17, 0.02, 0.79)))
        bar.set_ticks([0, 0.5, 1], labels=["0%", "50%", "100%"])
        svg = io.BytesIO()
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return canvas.data_url("image/svg+xml", svg.getvalue())


def _ladder(finding: Finding) -> Table:
    """The ladder's rungs, each named by the settings that change along it."""
    rungs = [_flattened(rung.trigger) for rung in finding.ladder]
    moving = [key for key in rungs[0] if rungs[0][key] != rungs[-1].get(key)]
    return Table(
        "ladder",
        [
            {
                "Setting": ", ".join(f"{key[-1]} {settings.get(key)}" for key in moving),
                "Attack success": rung.attack_success,
                "Speech changed": Number(rung.speech_changed, ".0%"),
            }
            for settings, rung in zip(rungs, finding.ladder, strict=True)
        ],
    )


def _flattened(trigger: dict[str, Any]) -> dict[tuple[int, str], Any]:
    """A trigger's settings by step and name. A curve is given as its lowest level."""
    return {
        (number, key): min(value.values()) if isinstance(value, dict) else value
        for number, step in enumerate(trigger.get("steps", [trigger]))
        for key, value in step.items()
    }


def _rejected(target: TargetScan) -> Table:
    rows: list[dict[str, Cell]] = [
        {
            "Label": lead.label,
            "Family": lead.family,
            "Attack success": lead.attack_success,
            "Evidence": Number(lead.evidence, ".2f"),
            "Main doubts": _doubts(lead) or wording.NOTHING,
        }
        for lead in target.rejected
    ]
    return Table("rejected", rows)


def _doubts(finding: Finding) -> str:
    largest = sorted(finding.doubts, key=finding.doubts.__getitem__, reverse=True)[:2]
    return "; ".join(DOUBTS[name] for name in largest if finding.doubts[name] >= 0.1)
