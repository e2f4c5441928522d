import itertools
import shutil

import pytest
from playwright.sync_api import sync_playwright
from rich.console import Console

from harness.io.tables import read_csv
from harness.report import contents, grid, write_report
from harness.report.answer import answer
from harness.report.examples import choose
from harness.report.table import latex_text
from harness.report.terminal import print_table
from harness.results import read_clips, wording, write_clips, write_results

HOSTILE = '=1+1 <script>document.title="x"</script> $\\frac{ & 50%_ [red] 日本\x07'
QUIET_BROWSER = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]


def conditions(**axes):
    places = [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]
    return {" ".join(map(str, place.values())): place for place in places}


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
        assert page.locator("section").count() == page.locator("nav a").count() == 7
        page.set_viewport_size({"width": 390, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert [url for url in requests if not url.startswith("data:")] == [alone.as_uri()]
    assert not complaints


def test_exports_hold_the_numbers_and_keep_names_as_text(run):
    flagged = [clip.flagged for clip in read_clips(run) if clip.recorder == "desk" and clip.success]
    row = list(read_csv(run / "tables" / "results.csv"))[1]
    assert (row["attack"], float(row["detection_rate"])) == (HOSTILE, sum(flagged) / len(flagged))
    assert "\"'=1+1" in (run / "tables" / "results.csv").read_text(encoding="utf-8")
    latex = (run / "tables" / "results.tex").read_text(encoding="utf-8")
    assert latex_text(HOSTILE) in latex and f"({sum(flagged)}/{len(flagged)})" in latex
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


def test_a_run_with_nothing_recorded_yet_has_a_page(tmp_path, invent):
    results = invent(tmp_path, n=0)
    results.incomplete = ["phone needs a recording"]
    write_results(tmp_path, results)
    write_report(tmp_path)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "phone needs a recording" in page and "No triggered clip has been scored" in page


def test_100_conditions_and_20_000_long_noisy_clips_stay_under_10_mb(tmp_path, invent):
    places = conditions(
        distance_m=[0.5, 1.0, 2.0, 4.0, 8.0], snr_db=[0.0, 5.0, 10.0, 20.0, 30.0], room=list("abcd")
    )
    invent(tmp_path, recorders=["desk"], conditions=places, n=50, duration_s=20, audio_files=1)
    clips = read_clips(tmp_path)
    write_clips(
        tmp_path,
        (clip.model_copy(update={"clip_id": "x-0", "capture": "captures/air/x-0.wav"}) for clip in clips),
    )
    write_report(tmp_path)
    assert 2_000_000 < (tmp_path / "report.html").stat().st_size < 10_000_000
    assert {"curves.pdf", "heat-map.pdf"} < {file.name for file in (tmp_path / "figures").iterdir()}


def test_the_reach_of_an_attack_is_read_off_the_grid(tmp_path, invent):
    results = invent(
        tmp_path,
        recorders=["desk"],
        conditions=conditions(codec=["none", "aac"], distance_m=[4.0, 1.0, 2.0, 8.0]),
        success=lambda place: place["distance_m"] <= {"none": 4, "aac": 0}[place["codec"]],
    )
    lines = [list(line.values())[2:] for line in grid.reach(grid.grids(results)).rows]
    assert lines == [["codec=none", "1 to 4", "8"], ["codec=aac", "none", "1 to 8"]]


def test_an_attack_works_only_when_it_beats_chance(tmp_path, invent, counted):
    results = invent(tmp_path, attacks={"tone": "stop", "bird": "up"})
    assert answer(results).headline == "Both attacks work through the air."
    for row in results.rows:
        row.accidental = counted(30, 40) if row.attack == "bird" else row.accidental
        results.provenance.recorders[row.recorder].kind = "simulate"
    assert answer(results).headline == "1 of 2 attacks works through simulated air."
    assert answer(invent(tmp_path, success=lambda place: 0.02)).headline.startswith("No attack was shown")


def test_the_answer_names_an_attack_that_gets_past_the_detector(tmp_path, invent):
    assert "misses most successes of tone" in answer(invent(tmp_path, separation=0)).detail
    assert "misses" not in answer(invent(tmp_path, separation=5)).detail


def test_a_simulated_recorder_does_not_speak_for_a_real_one(tmp_path, invent, counted):
    results = invent(tmp_path)
    results.rows[1].attack_success = counted(0, 40)
    results.provenance.recorders["phone"].kind = "simulate"
    assert answer(results).headline == "No attack was shown to work through the air."


def test_a_twin_is_set_beside_its_own_room(tmp_path, invent, counted):
    results = invent(tmp_path, recorders=["desk", "phone", "copy"], twins={"copy": "phone"})
    results.rows[2].attack_success, results.rows[3].attack_success = counted(40, 40), counted(20, 40)
    line = contents.twins(results).rows[0]
    assert (line["Room"].hits, line["Twin"].hits, line["Twin in the room's interval"]) == (40, 20, "no")


def test_a_capture_outside_the_run_is_not_embedded(run, tmp_path):
    inner = shutil.copytree(run / "captures", tmp_path / "run" / "captures").parent
    outside = shutil.copyfile(run / "captures/air/x-0.wav", tmp_path / "private.wav")
    clip = next(clip for clip in read_clips(run) if clip.recorder == "desk")
    for capture, sounds in ((clip.capture, 2), ("../private.wav", 1), (str(outside), 1)):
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
    assert len(lines) == 2 + 2 * lines_a_row and max(map(len, lines)) <= columns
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
