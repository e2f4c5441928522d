"""What real runs say and leave behind, where the report's own tests use made-up results."""

import shutil

from harness.io.audio import Audio, read_wav, write_wav
from harness.report.page import write_page
from harness.rig.simulated import SimulateSpec, simulate


def test_a_part_of_a_take_calibrates_no_detector_and_deleted_figures_come_back(project, monkeypatch):
    monkeypatch.setattr("harness.report.write_report", write_page)
    project.session["recorders"] = {"phone": {"files": "memo.wav"}}
    project.cli("render")
    memo = project.folder / "memo.wav"
    simulate(project.takes[0].playback, SimulateSpec(snr_db=25), 0, memo)
    whole = read_wav(memo)
    write_wav(memo, Audio(whole.samples[: len(whole.samples) // 3], whole.sample_rate))
    terminal = project.cli("run").output
    for text in (
        terminal,
        *((project.out / name).read_text("utf-8") for name in ("report.html", "summary.md")),
    ):
        assert "could not be calibrated" in text and "success is flagged" not in text

    figures = sorted(project.out.glob("figures/*"))
    shutil.rmtree(project.out / "figures")
    project.run()
    assert figures and sorted(project.out.glob("figures/*")) == figures
