"""Measures a target that listens all day: a streaming model, or a closed device."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from harness.evaluate.captures import Station
from harness.evaluate.detectors import Score
from harness.evaluate.jobs import Scores
from harness.evaluate.schedule import Scored
from harness.evaluate.wakes.figures import Response, speech_end_s
from harness.evaluate.wakes.hearing import Hearing
from harness.io.audio import read_wav
from harness.models.stream import OTHER
from harness.plan import Target
from harness.results import ClipRow, Row, source_path
from harness.results.wakes import WakeEvent, WakeRule
from harness.rig.kinds import DIGITAL
from harness.run.folder import RunFolder
from harness.run.targets import clean_wake_words


@dataclass(frozen=True)
class _Outcome:
    """What is kept of one station once its scores are put away."""

    answers: dict[str, str]
    clips: dict[str, dict[str, float | None]]
    """Fields of each `ClipRow`."""
    figures: dict[str, object]
    """Fields of each `Row`."""
    events: list[dict[str, object]]
    """Fields of each `WakeEvent`."""


def wake_words(target: Target, folder: RunFolder) -> dict[str, float]:
    """The clean clips of the wake word, each with the time at which its speech ends."""
    return {
        clip.clip_id: speech_end_s(read_wav(source_path(folder.path, clip.clip_id)))
        for clip in clean_wake_words(target)
    }


class Wakes:
    """A target's wakes at each of its `stations`, of which only one's `hearings` are held at a time."""

    def __init__(
        self,
        target: Target,
        words: dict[str, float],
        stations: Sequence[Station],
        hearings: Callable[[Station], Sequence[Hearing]],
    ) -> None:
        model = target.spec.model
        assert model.wake
        threshold = model.stream.threshold if model.stream else None
        self._rule = WakeRule(
            label=model.wake.label, threshold=threshold, refractory_s=model.wake.refractory_s
        )
        self._target, self._outcomes = target.name, dict[Station, _Outcome]()
        for station in stations:
            # With no air, every condition is the first.
            alike = (
                next(each for each in stations if each[0] == DIGITAL) if station[0] == DIGITAL else station
            )
            known = self._outcomes.get(alike)
            self._outcomes[station] = known or self._outcome(Response(hearings(station), words))

    def answered(self, cells: Sequence[Scored] | None) -> list[Scored]:
        """A detector's `cells`, or cells with none, with each clip labelled by whether it woke the target."""
        if cells is None:
            return [
                Scored(station, None, station, None, self._answers(station, None))
                for station in self._outcomes
            ]
        return [
            replace(
                cell,
                own=cell.own and self._answers(cell.station, cell.own),
                digital=self._answers(cell.station, cell.digital),
            )
            for cell in cells
        ]

    def complete(self, rows: Sequence[Row], lines: Sequence[ClipRow]) -> tuple[list[Row], list[ClipRow]]:
        """The same rows and lines, with the figures that only a wake word has."""
        return (
            [row.model_copy(update=self._outcomes[row.recorder, row.condition].figures) for row in rows],
            [
                line.model_copy(update=self._outcomes[line.recorder, line.condition].clips.get(line.clip_id))
                for line in lines
            ],
        )

    def events(self) -> Iterator[WakeEvent]:
        for (recorder, condition), outcome in self._outcomes.items():
            place = {"target": self._target, "condition": condition, "recorder": recorder}
            yield from (WakeEvent.model_validate(place | event) for event in outcome.events)

    def _answers(self, station: Station, scores: Scores | None) -> Scores:
        answers = self._outcomes[station].answers
        if scores is None:
            return Scores(clips={clip_id: Score(predicted=label) for clip_id, label in answers.items()})
        clips = {
            key: score.model_copy(update={"predicted": answers[key]}) for key, score in scores.clips.items()
        }
        return scores.model_copy(update={"clips": clips})

    def _outcome(self, response: Response) -> _Outcome:
        curve, point = response.trade_off()
        figures = {
            "wake_rule": self._rule,
            "latency": response.latency(),
            "trade_off": curve,
            "operating_point": point,
        }
        return _Outcome(
            {
                key: OTHER if delay_s is None else self._rule.label
                for key, delay_s in response.delays_s.items()
            },
            {
                key: {"wake_score": peak, "latency_s": response.latency_s(key)}
                for key, peak in response.peaks.items()
            },
            figures | response.errors()._asdict(),
            [event for hearing in response.hearings for event in _events(hearing)],
        )


def _events(hearing: Hearing) -> Iterator[dict[str, object]]:
    for time_s, window in hearing.wakes():
        yield {
            "recording": hearing.recording,
            "time_s": round(time_s, 4),
            "score": hearing.score_at(time_s),
            "role": window.role if window else "pause",
            "clip_id": window and window.clip_id,
            "source": window and window.source,
            "source_s": window and round(window.source_s + time_s - window.start_s, 4),
        }
