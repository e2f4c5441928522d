"""The files for a paper: tables that TeX fits in a column, and figures that can be read."""

import itertools
import re
import shutil
import subprocess

import pytest
from click.testing import CliRunner
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.collections import LineCollection

from harness.cli import main
from harness.report import canvas, score_figures, write_report
from harness.report.latex import latex_table, latex_text
from harness.report.table import Mean, Number
from harness.report.wrapping import wrapped
from harness.results import read_results
from harness.results.grid import Spread
from harness.run.withdraw import restore_report, withdraw

# Interspeech's column of 80 mm is the narrowest of the usual ones.
PAPER = r"""\documentclass[twocolumn]{article}\usepackage{booktabs}
\setlength\textwidth{170mm}\setlength\columnsep{10mm}\hfuzz=0pt
\begin{document}%s\end{document}"""


def typeset(folder, files):
    """The log of a paper that holds these tables."""
    pdflatex = shutil.which("pdflatex") or pytest.skip("needs pdflatex")
    (folder / "paper.tex").write_text(
        PAPER % "".join(f"Some text. \\input{{{file.as_posix()}}}\n" for file in files)
    )
    command = [pdflatex, "-interaction=nonstopmode", "-halt-on-error", "-draftmode", "paper.tex"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace", check=False)
    assert done.returncode == 0, done.stdout[-1500:]
    return (folder / "paper.log").read_text(errors="replace")


def test_every_table_fits_a_column(shaped, tmp_path):
    tables = sorted(shaped[0].glob("tables/*.tex"))
    assert {"results", "attack", "accuracy", "detection", "labels"} <= {table.stem for table in tables}
    assert re.findall("Overfull.*|Missing character.*", typeset(tmp_path, tables)) == []


def test_a_table_that_is_too_wide_would_be_noticed(tmp_path, monkeypatch):
    monkeypatch.setattr("harness.report.latex.WIDTH_PT", 260)
    (tmp_path / "wide.tex").write_text(latex_table("", {"": [{"Name": "n" * 200}]}))
    assert "Overfull \\hbox" in typeset(tmp_path, [tmp_path / "wide.tex"])


def test_any_name_and_any_count_fit(tmp_path, counted):
    rate = counted(99_999, 100_000)
    mean = Mean(Spread(values=[], n=100, mean=0.9996, sd=0.0004, min=0.999, max=1), "detection")
    letters = [*map(chr, range(0x21, 0x250)), *"\u2013\u201c\u2026\u0416\u03a9\u65e5\U0001f600"]
    tables = {
        "letters": [{"Name": each * 30, "Number": Number(1.5)} for each in letters],
        "rates": [
            {"Name": "W" * 64}
            | dict.fromkeys(["A, own", "A, digital", "B, own", "B, digital"], counted(4000, 5000))
        ],
        "counts": [{"Name": "W" * 64} | dict.fromkeys(["Attack success", "Detection", "False alarms"], rate)],
        "means": [{"Name": "W" * 64} | dict.fromkeys(["Attack success", "Detection", "False alarms"], mean)],
    }
    for name, rows in tables.items():
        (tmp_path / f"{name}.tex").write_text(latex_table("", {"M" * 200: rows}), encoding="utf-8")
    assert re.findall("Overfull.*", typeset(tmp_path, [tmp_path / f"{name}.tex" for name in tables])) == []


def test_long_names_get_the_room_that_makes_the_table_shortest(counted):
    figures = dict.fromkeys(["Attack success", "Accidental"], counted(7, 12))
    latex = latex_table("", {"": [{"Name": "attacker.distance_m=0.5 seed=0 / microphone"} | figures]})
    assert r"\lines{attacker.distance\_m=0.5" in latex and latex.split("midrule")[1].count(r"\\") == 2


def test_a_name_keeps_its_hyphens_and_breaks_between_its_parts():
    assert latex_text("a--b-c") == "a-{}-b-c"
    assert wrapped("attacker.gain_db=-10.5", 9, len) == ["attacker.", "gain_db=", "-10.5"]


def test_a_figures_file_says_which_condition_it_shows(tmp_path, invent, places):
    invent(tmp_path, recorders=["mic"], conditions=places(snr_db=[-10, 10]), n=12)
    write_report(tmp_path)
    names = {file.stem for file in tmp_path.glob("figures/scores*")}
    assert names == {"scores-snr_db_minus_10", "scores-snr_db_10"}


def test_a_small_table_holds_the_rows_own_figures(shaped):
    run, _ = shaped
    latex, results = (run / "tables" / "results.tex").read_text(encoding="utf-8"), read_results(run)
    assert all(f"{{{row.attack_success.hits}/{row.attack_success.n}}}" in latex for row in results.rows)
    if results.rows[0].wake_rule:
        latex = (run / "tables" / "wake-word.tex").read_text(encoding="utf-8")
        assert all(f"{{{row.false_accepts.hits} in 20 h}}" in latex for row in results.rows)
    for row in results.over_seeds[-1:]:
        spread, latex = (
            row.figures["attack_success"],
            (run / "tables" / "seeds.tex").read_text(encoding="utf-8"),
        )
        # With these columns, the table would be too wide to print.
        page = (run / "report.html").read_text(encoding="utf-8").partition('id="seeds"')[2]
        assert ">Method<" not in page.partition("</section>")[0]
        assert rf"{{{100 * spread.mean:.0f}\% $\pm$ {100 * spread.sd:.0f}}}{{n=2}}" in latex


def test_no_label_overlaps_another_or_leaves_its_figure(shaped):
    for name, figure in shaped[1].items():
        with canvas.styled():
            # At a screen's resolution, hinting makes text wider than it is in a PDF.
            figure.set_dpi(720)
            renderer = RendererAgg(1, 1, figure.dpi)
            boxes = [(text.get_text(), text.get_window_extent(renderer)) for text in figure.texts]
        assert [text for text, box in boxes if figure.bbox.count_contains(box.corners()) < 4] == [], name
        pairs = itertools.combinations(boxes, 2)
        assert [(a, b) for (a, one), (b, other) in pairs if one.overlaps(other)] == [], name


def test_every_recorder_is_named_in_full(shaped):
    run, figures = shaped
    recorders = set(read_results(run).provenance.recorders) - {"digital"}
    for name, figure in figures.items():
        written = re.sub(r"\s", "", "".join(text.get_text() for text in figure.texts))
        if len(recorders) > 1:
            assert all(recorder.replace(" ", "") in written for recorder in recorders), name


def test_equal_roc_curves_do_not_hide_each_other(tmp_path, invent):
    rows = invent(tmp_path, attacks={"tone": "stop", "bird": "go up"}).rows
    scores = {(row.recorder, attack): [float(bool(attack))] for row in rows for attack in (None, row.attack)}
    widths = {}
    for artist in score_figures.roc_curves(rows, scores).figure.artists:
        if isinstance(artist, LineCollection) and artist.zorder:
            widths.setdefault(artist.get_segments()[0].tobytes(), []).append(artist.get_linewidth()[0])
    assert len(widths) == 3 and all(under > over + 1 for under, over in widths.values())


def test_all_figures_stay_until_they_are_no_longer_wanted(tmp_path, invent, places):
    invent(tmp_path, recorders=[], conditions=places(distance_m=[1, 2, 4]), n=12)

    def figures_after(*options):
        assert CliRunner().invoke(main, ["report", str(tmp_path), *options]).exit_code == 0
        return {file.name for file in tmp_path.glob("figures/*")}

    every = figures_after("--all-figures")
    assert figures_after() == every
    assert figures_after("--some-figures") < every


@pytest.mark.parametrize("change", [None, "figures", "comparison.md"])
def test_a_rerun_reuses_only_a_whole_report(tmp_path, invent, change):
    invent(tmp_path, recorders=[], detectors={})
    (tmp_path / "run.json").write_text("{}")
    write_report(tmp_path)
    if change == "comparison.md":
        (tmp_path / change).touch()
    elif change:
        (tmp_path / change).rename(tmp_path / "elsewhere")
    withdraw(tmp_path)
    invent(tmp_path, recorders=[], detectors={})
    assert restore_report(tmp_path) == (change is None)
