"""Which figures a run gets. A large run gets only a sample, so that its page stays small and quick."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from matplotlib.figure import Figure

from harness.io.storage import slug
from harness.report import canvas, grid, manifest, rate_figures, score_figures
from harness.results import ClipRow, Results, wording

MAX_VIEWS = 6
MAX_VIEWS_ON_A_GRID = 2
T = TypeVar("T")


@dataclass
class Gallery:
    """Draws figures into a run's `figures/`, and keeps them by the page's section."""

    run: Path
    unlimited: bool
    pictures: dict[str, list[canvas.Picture]] = field(
        default_factory=lambda: {"rates": [], "grid": [], "scores": []}
    )
    left_out: dict[str, int] = field(default_factory=dict)

    @property
    def files(self) -> list[Path]:
        return [picture.pdf for section in self.pictures.values() for picture in section]

    def spread(self, section: str, views: Sequence[T], most: int = MAX_VIEWS) -> Sequence[T]:
        """At most `most` of a section's `views`: the first, the last, and others evenly spaced between."""
        if self.unlimited or len(views) <= most:
            return views
        self.left_out[section] = len(views) - most
        return [views[round(index * (len(views) - 1) / (most - 1))] for index in range(most)]

    def add(self, section: str, kind: str, name: str, caption: str, figure: Figure) -> None:
        """Save `figure` for a `section` of the page. Its file is named after its `kind` and its `name`."""
        stem = f"{kind}-{slug(name)}" if name else kind
        pdf, copies = self.run / "figures" / f"{stem}.pdf", 1
        while pdf in self.files:
            copies += 1
            pdf = pdf.with_stem(f"{stem}-{copies}")
        manifest.record(self.run, pdf)
        self.pictures[section].append(canvas.save(figure, f"{name}: {caption}" if name else caption, pdf))


def draw_figures(run: Path, results: Results, clips: Sequence[ClipRow], *, unlimited: bool) -> Gallery:
    """Draw the figures into the folder `run`. With `unlimited`, a large run gets them all."""
    gallery = Gallery(run, unlimited)
    with canvas.styled():
        _add_rates(gallery, results)
        _add_grids(gallery, results)
        _add_scores(gallery, results, clips)
    return gallery


def _add_rates(gallery: Gallery, results: Results) -> None:
    rows = [row for row in results.rows if not results.conditions.get(row.condition)]
    keys = wording.varying(rows, ["detector"])
    for group in gallery.spread("rates", wording.grouped(rows, ["detector"])):
        caption = f"Rates by recorder, with {wording.detector(results, group)}. Whiskers are 95% intervals."
        caption += " The dashed line is the false-alarm rate that was set." * bool(group[0].detector)
        name = wording.row_name(group[0], keys)
        gallery.add("rates", "rates", name, caption, rate_figures.by_device(group))


def _add_grids(gallery: Gallery, results: Results) -> None:
    keys = wording.varying(results.rows, ["target", "attack", "detector"])
    for each in gallery.spread("grid", grid.grids(results), 4):
        name = wording.row_name(each.rows[0], keys)
        detector = wording.detector(results, each.rows)
        caption = f"Rates against {each.axis}, with {detector}. Bands are 95% intervals."
        if each.curves_left_out:
            caption += f" The heat map holds {each.curves_left_out} more settings."
        gallery.add("grid", "curves", name, caption, grid.curves(each))
        caption = f"Every condition from 0% (pale) to 100% (dark), with {detector}. Grey cells have no clips."
        gallery.add("grid", "heat-map", name, caption, grid.heat_map(each))


def _add_scores(gallery: Gallery, results: Results, clips: Sequence[ClipRow]) -> None:
    view_keys = ["target", "detector", "condition"]
    scores: dict[tuple[str | None, ...], dict[tuple[str, str | None], list[float]]] = {}
    for clip in clips:
        if clip.score is not None and (clip.role == "clean" or clip.success):
            view = scores.setdefault((clip.target, clip.detector, clip.condition), {})
            view.setdefault((clip.recorder, clip.attack), []).append(clip.score)
    views = [
        (rows, scores[key])
        for rows in wording.grouped(results.rows, view_keys)
        if (key := (rows[0].target, rows[0].detector, rows[0].condition)) in scores
    ]
    most = MAX_VIEWS_ON_A_GRID if any(results.conditions.values()) else MAX_VIEWS
    for rows, view in gallery.spread("scores", views, most):
        name = wording.row_name(rows[0], wording.varying(results.rows, view_keys))
        detector = wording.detector(results, rows)
        caption = (
            f"Scores of {detector}. Clips to the right of the threshold are flagged. "
            "Heights follow the square root of the count."
        )
        gallery.add("scores", "scores", name, caption, score_figures.distributions(rows, view))
        if any(attack for _, attack in view):
            caption = f"ROC curves of {detector}. Dots mark the threshold."
            gallery.add("scores", "roc", name, caption, score_figures.roc_curves(rows, view))
