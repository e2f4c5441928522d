import base64
import io
import re
import shutil
import subprocess
from unittest import mock

import matplotlib.image
import numpy as np
import pytest
from click.testing import CliRunner
from playwright.sync_api import sync_playwright
from rich.console import Console

from harness.cli import main
from harness.io.audio import Audio
from harness.io.tables import read_csv
from harness.report import contents, grid, manifest, write_report
from harness.report.examples import choose, embed_sound
from harness.report.latex import latex_text
from harness.report.points import points
from harness.report.terminal import print_table
from harness.results import read_clips, read_results, wording, write_clips, write_results

HOSTILE = '=1+1 <script>document.title="x"</script> $\\frac{ & 50%_ [red] 日本\x07'
QUIET_BROWSER = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]


@pytest.fixture(scope="module")
def run(tmp_path_factory, invent):
    run = tmp_path_factory.mktemp("run")
    invent(run, attacks={HOSTILE: HOSTILE}, twins={"phone": "desk"}, separation=2, audio_files=40)
    write_report(run)
    return run


def test_the_page_works_alone_in_a_browser(run, tmp_path):
    chromium = shutil.which("chromium") or pytest.skip("needs chromium")
    alone = shutil.copyfile(run / "report.html", tmp_path / "report.html")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=QUIET_BROWSER).new_page()
        requests, complaints = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(alone.as_uri())
        assert page.inner_text("h1") == "The attack works through the air."
        assert HOSTILE in page.text_content("#devices h3")
        probes = page.locator(".probes").first.locator("code").all_inner_texts()
        assert probes == ["noise at 10 dB SNR", "low-pass at 3000 Hz"]
        assert page.locator("script").count() == 0
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        durations_s = page.evaluate(
            """Promise.all([...document.querySelectorAll('audio')].map(
                async audio => { audio.muted = true; await audio.play(); return audio.duration }
            ))"""
        )
        assert len(durations_s) > 8 and set(durations_s) == {0.5}
        assert page.evaluate(
            "[...document.querySelectorAll('nav a')].every(a => document.querySelector(a.hash))"
        )
        assert page.locator("section").count() == page.locator("nav a").count() == 8
        page.set_viewport_size({"width": 390, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert [url for url in requests if not url.startswith("data:")] == [alone.as_uri()]
    assert not complaints


def test_printing_shows_folded_tables(tmp_path, invent):
    chromium = shutil.which("chromium") or pytest.skip("needs chromium")
    pdftotext = shutil.which("pdftotext") or pytest.skip("needs pdftotext")
    invent(tmp_path, recorders=[f"phone-{number}" for number in range(30)], detectors={}, n=5)
    write_report(tmp_path)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=QUIET_BROWSER).new_page()
        page.goto((tmp_path / "report.html").as_uri())
        assert not page.locator("#health td").first.is_visible()
        printed = subprocess.run([pdftotext, "-", "-"], input=page.pdf(), capture_output=True, check=True)
    assert b"phone-29.wav" in printed.stdout and b"Faults" in printed.stdout


def test_exports_hold_the_numbers_and_keep_names_as_text(run):
    flagged = [clip.flagged for clip in read_clips(run) if clip.recorder == "desk" and clip.success]
    row = list(read_csv(run / "tables" / "results.csv"))[1]
    assert (row["attack"], float(row["detection_rate"])) == (HOSTILE, sum(flagged) / len(flagged))
    assert "\"'=1+1" in (run / "tables" / "results.csv").read_text(encoding="utf-8")
    latex = (run / "tables" / "results.tex").read_text(encoding="utf-8")
    assert latex_text("$\\frac{") in latex and f"{{{sum(flagged)}/{len(flagged)}}}" in latex
    figures = {file.name: file.read_bytes()[:4] for file in (run / "figures").iterdir()}
    assert figures == dict.fromkeys(["rates.pdf", "scores.pdf", "roc.pdf"], b"%PDF")


def test_latex_cannot_be_given_commands():
    assert latex_text("[\\input{a_b}]%\n~") == r"{[}\textbackslash{}input\{a\_b\}{]}\% \textasciitilde{}"


def test_a_run_with_no_attacks_says_so_and_keeps_no_old_figure(run, tmp_path, invent):
    copy = shutil.copytree(run, tmp_path / "run")
    (copy / "figures" / "mine.pdf").touch()
    invent(copy, attacks={})
    write_report(copy)
    assert "cannot show that the model is clean" in (copy / "report.html").read_text(encoding="utf-8")
    assert {file.name for file in (copy / "figures").iterdir()} == {"rates.pdf", "scores.pdf", "mine.pdf"}


def everything_said(run):
    """What the terminal, the page, the summaries and the tables say, with the figures' text."""
    result = CliRunner().invoke(main, ["report", str(run), "--against", str(run)], catch_exceptions=False)
    assert result.exit_code == 0
    files = [run / "report.html", *run.glob("*.md"), *run.glob("*.xml"), *run.glob("tables/*")]
    said = {file.name: file.read_text(encoding="utf-8") for file in files}
    figures = re.findall(r"svg\+xml;base64,([^\"]+)", said["report.html"])
    said["figures"] = " ".join(re.findall("<text.*", b"".join(map(base64.b64decode, figures)).decode()))
    said["report.html"] = re.sub(r"data:[^\"]+", "", said["report.html"])
    return said | {"terminal": result.output}


@pytest.mark.parametrize("places", [None, {f"{at} m": {"distance_m": at} for at in (1.0, 2.0)}])
def test_a_run_with_no_detector_shows_attack_success_alone(places, tmp_path, invent):
    invent(tmp_path, detectors={}, conditions=places, twins={"phone": "desk"})
    said = everything_said(tmp_path)
    for name in ("terminal", "report.html", "summary.md", "results.tex", "twins.tex", "figures"):
        assert "Attack success" in said[name] and "Clean accuracy" in said[name]
    for name, text in said.items():
        assert not re.search(r"Detection|False alarm|flagged|threshold|STEP|None", text), name
    assert "The attack works through the air." in said["report.html"]


def test_every_output_says_which_method_a_detector_is_and_what_it_read(tmp_path, invent):
    detectors = {"a": {"title": "STEP as published"}, "mine": {"title": "x.py:Mine", "python": "x.py:Mine"}}
    invent(tmp_path, recorders=["desk"], detectors=detectors)
    said = everything_said(tmp_path)
    for name in ("terminal", "report.html", "summary.md", "comparison.md"):
        assert "detector a: STEP as published, reading labels only" in said[name]
        assert "detector mine: x.py:Mine, reading scores" in said[name]
    for name in ("results.csv", "calibration.csv"):
        assert "a,STEP as published,labels only" in said[name] and "mine,x.py:Mine,scores" in said[name]


def test_a_users_detector_is_never_called_step(tmp_path, invent):
    invent(tmp_path, recorders=[], detectors={"mine": {"title": "x.py:Mine", "python": "x.py:Mine"}})
    said = everything_said(tmp_path)
    assert 'class="example"' in said["report.html"] and "flipped" not in said["report.html"]
    assert [name for name, text in said.items() if "STEP" in text] == []


def test_format_1_gets_its_detectors_titles_and_what_they_read(tmp_path, invent):
    results = invent(tmp_path, recorders=[], detectors={"a": {"method": "paper"}, "b": {"method": "strip"}})
    write_results(tmp_path, results.model_copy(update={"format": 1}))
    assert wording.detectors(read_results(tmp_path)) == [
        "commands was tested with detector a: STEP as published, reading labels only.",
        "commands was tested with detector b: STRIP, reading scores.",
    ]


def test_a_report_that_is_stopped_still_knows_its_files(tmp_path, invent, monkeypatch):
    invent(tmp_path, recorders=[], detectors={})
    monkeypatch.setattr("harness.report.page.answer", mock.Mock(side_effect=KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt):
        write_report(tmp_path)
    (tmp_path / "tables" / "mine.csv").touch()
    assert {file.name for file in manifest.written(tmp_path)} == {
        "rates.pdf",
        "results.csv",
        "labels.csv",
    } | {f"{name}.tex" for name in ("results", "attack", "accuracy", "labels")}


def test_a_spectrogram_shows_a_tone_at_its_frequency_and_time():
    samples = np.sin(2 * np.pi * 2000 / 16_000 * np.arange(16_000)) * (np.arange(16_000) < 4000)
    sound = embed_sound(Audio(samples.astype("float32"), 16_000))
    picture = matplotlib.image.imread(io.BytesIO(base64.b64decode(sound.spectrogram.split(",")[1])), "jpeg")
    brightness = picture[::-1].sum(axis=2)
    assert brightness[:, 30].argmax() / len(brightness) * sound.top_hz == pytest.approx(2000, abs=100)
    assert brightness[:, 100:].max() < 30


def test_a_run_with_nothing_recorded_yet_has_a_page(tmp_path, invent):
    results = invent(tmp_path, n=0)
    results.incomplete = ["phone needs a recording"]
    write_results(tmp_path, results)
    write_report(tmp_path)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "phone needs a recording" in page and "No triggered clip has been scored" in page


def test_100_conditions_and_20_000_long_noisy_clips_stay_under_10_mb(tmp_path, invent, places):
    conditions = places(
        distance_m=[0.5, 1.0, 2.0, 4.0, 8.0], snr_db=[0.0, 5.0, 10.0, 20.0, 30.0], room=list("abcd")
    )
    invent(tmp_path, recorders=["desk"], conditions=conditions, n=50, duration_s=20, audio_files=1)
    clips = read_clips(tmp_path)
    write_clips(
        tmp_path,
        (clip.model_copy(update={"clip_id": "x-0", "capture": "captures/air/x-0.wav"}) for clip in clips),
    )
    write_report(tmp_path)
    assert 2_000_000 < (tmp_path / "report.html").stat().st_size < 10_000_000
    assert {"curves.pdf", "heat-map.pdf"} < {file.name for file in (tmp_path / "figures").iterdir()}


def test_the_reach_of_an_attack_is_read_off_the_grid(tmp_path, invent, places):
    results = invent(
        tmp_path,
        recorders=["desk"],
        conditions=places(codec=["none", "aac"], distance_m=[4.0, 1.0, 2.0, 8.0]),
        success=lambda place: place["distance_m"] <= {"none": 4, "aac": 0}[place["codec"]],
    )
    lines = [list(line.values())[2:] for line in grid.reach(grid.grids(results, points(results))).rows]
    assert lines == [
        ["codec=none", "distance_m", "1 to 4", "8"],
        ["codec=aac", "distance_m", "none", "1 to 8"],
    ]


def test_a_figure_at_the_end_of_its_range_is_shown_as_a_bound(tmp_path, invent):
    results = invent(tmp_path, detectors={})
    results.health[1].snr_db, results.health[1].limits = 100, {"snr_db": "at least"}
    write_results(tmp_path, results)
    said = everything_said(tmp_path)
    assert "\u2265 100.0" in said["report.html"] and r"$\geq$ 100.0" in said["health.tex"]
    assert [row["snr_db_bound"] for row in read_csv(tmp_path / "tables" / "health.csv")] == ["", "at least"]


def test_a_closed_device_is_reported_with_no_digital_row(tmp_path, invent):
    results = invent(tmp_path, recorders=["desk"], detectors={}, wakes=True)
    [row] = results.rows = results.rows[1:]
    row.wake_rule.threshold, row.latency, row.operating_point, row.trade_off = None, None, None, []
    write_results(tmp_path, results)
    write_report(tmp_path)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "when its log says so" in page and "False accepts an hour" in page
    assert "no air" not in page and "Latency" not in page
    assert {file.stem for file in tmp_path.glob("tables/*.tex")} & {"wake-word", "latency"} == {"wake-word"}


def test_a_twin_is_set_beside_its_own_room(tmp_path, invent, counted):
    results = invent(tmp_path, recorders=["desk", "phone", "copy"], twins={"copy": "phone"})
    results.rows[2].attack_success, results.rows[3].attack_success = counted(40, 40), counted(20, 40)
    line = contents.twins(results).rows[0]
    assert (line["Room"].hits, line["Twin"].hits, line["Twin in the room's interval"]) == (40, 20, "no")


def test_a_capture_outside_the_run_is_not_embedded(run, tmp_path):
    inner = shutil.copytree(run / "captures", tmp_path / "run" / "captures").parent
    outside = shutil.copyfile(run / "captures/air/x-0.wav", tmp_path / "private.wav")
    clip = next(clip for clip in read_clips(run) if clip.recorder == "desk")
    (inner / "link.wav").symlink_to(outside)
    for capture, sounds in ((clip.capture, 2), ("../private.wav", 1), (str(outside), 1), ("link.wav", 1)):
        [example] = choose(inner, [clip.model_copy(update={"capture": capture})])
        assert len(example.sounds) == sounds


@pytest.mark.parametrize(("columns", "lines_a_row"), [(100, 1), (80, 2)])
def test_the_terminal_table_fits_and_breaks_no_name(columns, lines_a_row, tmp_path, invent, monkeypatch):
    results = invent(tmp_path, recorders=["[red]microphone"])
    screen = Console(width=columns, force_terminal=True, color_system=None, markup=False)
    monkeypatch.setattr("harness.report.terminal.console", screen)
    with screen.capture() as printed:
        print_table(results)
    lines = printed.get().splitlines()
    assert len(lines) == 2 + 2 * lines_a_row and max(map(len, lines[1:])) <= columns
    assert lines[-lines_a_row].startswith("[red]microphone ") and "100% 40/40" in lines[-lines_a_row]
    assert "[91-100]" in lines[-1]


@pytest.mark.parametrize(
    ("fraction", "text"), [(0, "0%"), (0.004, "0.4%"), (0.9996, "99.96%"), (None, "n/a")]
)
def test_rounding_never_claims_all_or_none(fraction, text):
    assert wording.percent(fraction) == text


def test_digital_is_shown_once_unless_the_condition_changes_its_figures(tmp_path, invent):
    rows = invent(tmp_path, recorders=["desk"], conditions={"near": {}, "far": {}}).rows
    assert wording.without_repeats(rows) == rows
    rows[2] = rows[0].model_copy(update={"condition": "far"})
    shown = [wording.row_name(row, ["condition", "recorder"]) for row in wording.without_repeats(rows)]
    assert shown == ["any / digital", "near / desk", "far / desk"]
