"""Which figures a run gets. A large run gets only a sample, so that its page stays small and quick."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from harness.io.storage import slug
from harness.report import canvas, grid_figures, manifest, rate_figures, score_figures
from harness.report.grid import Grid
from harness.report.points import Point, evenly, rows_of
from harness.results import ClipRow, Results, Row, wording
from harness.results.answer import works
from harness.results.grid import SeedRow

MAX_VIEWS = 6
MAX_GRID_VIEWS = 4
MAX_VIEWS_ON_A_GRID = 2
MAX_ATTACKS = 4
MAX_LINES = 24
MAX_NAME = 120


@dataclass(frozen=True)
class Drawing:
    """A figure that has not been drawn yet. Its file is named after its `kind` and its `name`."""

    kind: str
    name: str
    caption: str
    draw: Callable[[], canvas.Canvas]


View = list[Drawing]
"""Figures of the same rows, which are drawn or left out together."""


@dataclass(frozen=True)
class Picture:
    caption: str
    source: str
    """The SVG, as a data URL."""
    pdf: Path


@dataclass
class Gallery:
    """Draws figures into a run's `figures/`, and keeps them by the page's section."""

    run: Path
    unlimited: bool
    pictures: dict[str, list[Picture]] = field(default_factory=dict)
    left_out: dict[str, int] = field(default_factory=dict)

    def add(self, section: str, views: Sequence[View], most: int) -> None:
        """Draw at most `most` of `views`: the first, the last, and others evenly spaced between."""
        chosen = list(range(len(views)))
        if not self.unlimited and len(views) > most:
            chosen = [round(index * (len(views) - 1) / (most - 1)) for index in range(most)]
            self.left_out[section] = sum(map(len, views)) - sum(len(views[index]) for index in chosen)
        names = _file_names(views)
        with canvas.styled():
            for index in chosen:
                for drawing, name in zip(views[index], names[index], strict=True):
                    pdf = self.run / "figures" / f"{name}.pdf"
                    manifest.record(self.run, pdf)
                    caption = f"{drawing.name}: {drawing.caption}" if drawing.name else drawing.caption
                    picture = Picture(caption, canvas.save(drawing.draw().finished(), pdf), pdf)
                    self.pictures.setdefault(section, []).append(picture)


def _file_names(views: Sequence[View]) -> list[list[str]]:
    """A figure has the same name whether or not the others are drawn, since a paper refers to it.

    Names that would be cut to the same stem are written out, so that none passes from one figure to another.
    """
    names = {drawing.name for view in views for drawing in view}
    sharing, uses = Counter(map(slug, names)), Counter[str]()

    def name_of(drawing: Drawing) -> str:
        words = drawing.name.replace(" / ", " ").replace("=-", "=minus_").split()
        name = (
            "-".join(map(slug, words))[:MAX_NAME] if sharing[slug(drawing.name)] > 1 else slug(drawing.name)
        )
        stem = f"{drawing.kind}-{name}" if drawing.name else drawing.kind
        uses[stem] += 1
        return stem if uses[stem] == 1 else f"{stem}-{uses[stem]}"

    return [list(map(name_of, view)) for view in views]


def sections(
    results: Results, clips: Sequence[ClipRow], points: Sequence[Point], grids: Sequence[Grid]
) -> dict[str, tuple[list[View], int]]:
    """The views of each section of the page, and how many of them a page shows."""
    most = MAX_VIEWS_ON_A_GRID if any(results.conditions.values()) or results.attacks else MAX_VIEWS
    return {
        "rates": (list(_rates(results, [point for point in points if not point.place])), MAX_VIEWS),
        "wakes": (list(_trade_offs(results)), most),
        "grid": (list(_grids(results, grids)), MAX_GRID_VIEWS),
        "scores": (list(_scores(results, clips)), most),
    }


def _legend(points: Sequence[Point]) -> str:
    """What the marks of a figure of rates mean."""
    rows = rows_of(points)
    whiskers = "Whiskers are 95% intervals."
    if _has_means(points):
        whiskers = "Values are means over the seeds, and whiskers their range."
    dashes = " The dashed line is the false-alarm rate that was set." * bool(rows[0].detector)
    return whiskers + dashes + _only_where_it_works(rows)


def _has_means(points: Sequence[Point]) -> bool:
    return any(isinstance(point.source, SeedRow) for point in points)


def _only_where_it_works(rows: Sequence[Row]) -> str:
    is_withheld = any(row.detection.n and not works(row) for row in rows)
    return " Detection is drawn only where the attack works." * is_withheld


def _rates(results: Results, points: Sequence[Point]) -> Iterator[View]:
    keys = wording.varying(rows_of(points), ["target", "detector"])
    for group in wording.grouped_by(points, lambda point: (point.source.target, point.source.detector)):
        rows = rows_of(group)
        places = [*["condition"] * (len({point.source.condition for point in group}) > 1), "recorder"]
        caption = f"Rates by recorder, with {wording.detector(results, rows)}. {_legend(group)}"
        if not all(point.estimate(metric) for metric in wording.main_metrics(rows) for point in group):
            caption += " A cross stands where there is no figure."
        for attacks in evenly(wording.grouped_by(group, lambda point: point.source.attack), MAX_ATTACKS):
            some = [point for attack in attacks for point in attack]
            lines = wording.grouped_by(some, lambda point: (point.source.condition, point.source.recorder))
            for part in evenly(lines, MAX_LINES):
                named = {wording.row_name(line[0].source, places): line for line in part}
                draw = partial(rate_figures.by_device, named)
                yield [Drawing("rates", wording.row_name(rows[0], keys), caption, draw)]


def _grids(results: Results, grids: Sequence[Grid]) -> Iterator[View]:
    names = [(grid.points[0].source.target, grid.attack, grid.points[0].source.detector) for grid in grids]
    varies = [len(set(column)) > 1 for column in zip(*names, strict=True)]
    for grid, parts in zip(grids, names, strict=True):
        name = " / ".join(part for part, differs in zip(parts, varies, strict=True) if differs and part)
        rows = rows_of(grid.points)
        detector = wording.detector(results, rows)
        curves = f"Rates against {grid.axis}, with {detector}. {_legend(grid.points)}"
        shades = "The mean over the seeds in every setting" if _has_means(grid.points) else "Every setting"
        cells = f"{shades}, with {detector}. Darker is higher, and grey cells have no figure."
        cells += _only_where_it_works(rows)
        for lines in evenly(list(grid.lines), MAX_LINES):
            yield [
                Drawing("curves", name, curves, partial(grid_figures.curves, grid, lines)),
                Drawing("heat-map", name, cells, partial(grid_figures.heat_map, grid, lines)),
            ]


def _trade_offs(results: Results) -> Iterator[View]:
    # A curve is the same under every attack and detector.
    rows = list(
        {(row.target, row.condition, row.recorder): row for row in results.rows if row.trade_off}.values()
    )
    keys = wording.varying(rows, ["target", "condition"])
    caption = "False rejects against false accepts, over all thresholds. Dots mark the model's own threshold."
    for group in wording.grouped(rows, ["target", "condition"]):
        for part in evenly(group, MAX_LINES):
            draw = partial(score_figures.trade_off, part)
            yield [Drawing("trade-off", wording.row_name(group[0], keys), caption, draw)]


def _scores(results: Results, clips: Sequence[ClipRow]) -> Iterator[View]:
    view_keys = ["target", "detector", "condition"]
    scores: dict[tuple[str | None, ...], list[float]] = {}
    for clip in clips:
        if clip.score is not None and (clip.role == "clean" or clip.success):
            key = clip.target, clip.detector, clip.condition, clip.recorder, clip.attack
            scores.setdefault(key, []).append(clip.score)
    keys = wording.varying(results.rows, view_keys)
    for group in wording.grouped([row for row in results.rows if row.detector], view_keys):
        name, detector = wording.row_name(group[0], keys), wording.detector(results, group)
        for attacks in evenly(wording.grouped(group, ["attack"]), MAX_ATTACKS):
            recorders = wording.grouped([row for attack in attacks for row in attack], ["recorder"])
            for part in evenly(recorders, MAX_LINES):
                rows = [row for recorder in part for row in recorder]
                own = {
                    (row.recorder, attack): scores[key]
                    for row in rows
                    for attack in (None, row.attack)
                    if (key := (row.target, row.detector, row.condition, row.recorder, attack)) in scores
                }
                if own:
                    yield _score_view(name, detector, rows, own)


def _score_view(name: str, detector: str, rows: Sequence[Row], scores: score_figures.Scores) -> View:
    caption = (
        f"Scores of {detector}. Clips to the right of the threshold are flagged. "
        "Heights follow the square root of the count."
    )
    view = [Drawing("scores", name, caption, partial(score_figures.distributions, rows, scores))]
    if any(map(score_figures.has_roc, rows)):
        caption = f"ROC curves of {detector}. Dots mark the threshold.{_only_where_it_works(rows)}"
        view.append(Drawing("roc", name, caption, partial(score_figures.roc_curves, rows, scores)))
    return view
