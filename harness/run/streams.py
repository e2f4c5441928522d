"""Streams a target's recordings, its clips with no air and its background through its model."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path

from harness.acoustics.background import BackgroundFile
from harness.errors import ModelChanged
from harness.evaluate.captures import Capture, Captures, Station
from harness.evaluate.jobs import ModelHandle
from harness.evaluate.wakes.hearing import Streamed, Window
from harness.evaluate.wakes.listening import (
    Listening,
    Passage,
    ToBackground,
    ToClips,
    ToPassages,
    ToRecording,
    Trace,
    context_chunks,
)
from harness.io.storage import code_key, key_of, name_of
from harness.models.stream import StreamSpec
from harness.plan import Clip, Target
from harness.results import source_path
from harness.rig.kinds import DIGITAL
from harness.run.folder import RunFolder
from harness.run.targets import ModelFacts
from harness.run.windows import by_recording, window_of
from harness.run.workers import Workers

JOB_S = 1800
"""Files of a background are joined into jobs of at least this length, which a stopped run need not repeat."""


@dataclass(frozen=True)
class _Stream:
    """One job, and where the clips lie in what it hears."""

    job: Listening
    recording: str | None
    windows: list[Window]


@dataclass(frozen=True)
class Streams:
    """All that one streaming target hears. `witnesses` are the clips that `facts.witnessed` speaks of."""

    target: Target
    facts: ModelFacts
    witnesses: tuple[Path, ...]
    captures: Captures
    folder: RunFolder

    def listen(self, workers: Workers) -> None:
        """Run the jobs whose scores are not stored yet."""
        jobs = {each.job.out: each.job for streams in self._streams.values() for each in streams}
        due = [job for job in jobs.values() if not job.trace.exists()]
        for labels in workers.map(Listening.run, due, f"Streaming through {self.target.name}"):
            self.confirm(labels)

    def confirm(self, labels: list[str]) -> None:
        if labels != self.facts.witnessed:
            raise ModelChanged(self.target.spec.model.name)

    def hearings(self, station: Station) -> list[Streamed]:
        rate, hearings = self.facts.sample_rate, []
        # A chunk counts if it begins within the latency. The half sample keeps rounding from adding one.
        late_s = self._stream.max_latency_s + (self._stream.chunk_samples - 0.5) / rate
        for each in self._streams[station]:
            trace, windows = Trace.read(each.job.trace), each.windows
            if isinstance(each.job, ToBackground):
                spans_s = zip(each.job.paths, pairwise([0, *trace.ends_s]), strict=True)
                windows = [Window("background", None, name_of(path), *span_s) for path, span_s in spans_s]
            hearings.append(Streamed(each.recording, windows, 0, late_s, self._stream, rate, trace.scores))
        return hearings

    def in_context(self) -> Captures:
        """The captures that a detector works on: each clip within what the model really heard around it."""
        self._confirm_files()
        found = {}
        for station, streams in self._streams.items():
            found[station] = dict(self.captures[station])
            for job in (each.job for each in streams if isinstance(each.job, ToPassages)):
                for clip_id in (passage.clip_id for passage in job.passages if passage.context):
                    path = job.context_path(clip_id).relative_to(self.folder.path)
                    found[station][clip_id] = Capture(capture=path.as_posix())
        return found

    @cached_property
    def _streams(self) -> dict[Station, list[_Stream]]:
        digital = [self._clips(), *map(self._background, _joined(self.target.background))]
        return {
            station: digital if station[0] == DIGITAL else list(self._recordings(heard))
            for station, heard in self.captures.items()
        }

    def _clips(self) -> _Stream:
        clips = sorted(self.target.clips, key=lambda clip: clip.origin)
        (before_s, after_s, _), stream, rate = self.target.spec.pauses, self._stream, self.facts.sample_rate
        lead, done, windows, passages = stream.chunks_in(before_s, rate), 0, [], []
        for clip in clips:
            windows.append(window_of(clip, (done + lead) * stream.chunk_samples / rate))
            chunks = range(done, done + lead + stream.chunks_in(clip.sound.duration_s + after_s, rate))
            passages.append(self._passage(clip, windows[-1], chunks))
            done = chunks.stop
        paths = [source_path(self.folder.path, clip.clip_id) for clip in clips]
        return _Stream(ToClips(*self._job(passages), passages, paths, lead), None, windows)

    def _background(self, files: list[BackgroundFile]) -> _Stream:
        job = ToBackground(*self._job([file.digest for file in files]), [file.path for file in files])
        return _Stream(job, None, [])

    def _recordings(self, captures: dict[str, Capture]) -> Iterator[_Stream]:
        before_s, after_s, _ = self.target.spec.pauses
        chunk_s = self._stream.chunk_samples / self.facts.sample_rate
        for found in by_recording(self.target, captures):
            passages = []
            for clip, _, window in found:
                first, stop = (window.start_s - before_s) / chunk_s, (window.end_s + after_s) / chunk_s
                passages.append(self._passage(clip, window, range(max(math.ceil(first), 0), int(stop))))
            capture = found[0].capture
            heard = capture.heard
            assert heard
            job = ToRecording(*self._job(heard.key, heard.gain_db, passages), passages, heard)
            yield _Stream(job, capture.recording, [each.window for each in found])

    def _passage(self, clip: Clip, window: Window, chunks: range) -> Passage:
        context = context_chunks(self._stream, self.facts.sample_rate, window.start_s, clip.sound.duration_s)
        return Passage(
            clip.clip_id, chunks, context if self.target.reference and clip.role != "background" else None
        )

    def _job(self, *sound: object) -> tuple[ModelHandle, tuple[Path, ...], Path]:
        """What every job has. `sound` identifies what it hears."""
        handle = ModelHandle(self.facts.load_key, None, self.target.spec.model, self.facts.key)
        return handle, self.witnesses, self._cache / f"stream-{key_of(*sound)}"

    @cached_property
    def _cache(self) -> Path:
        """Scores do not depend on the rule that makes wakes of them, so a new threshold repeats no job."""
        spec = self.target.spec.model
        if not spec.is_identified:
            return self.folder.scratch / self.facts.load_key
        any_rule = self._stream.model_copy(update={"threshold": 0, "refractory_s": 0})
        code = [code_key(f"harness.{package}") for package in ("evaluate", "models", "acoustics", "io")]
        key = key_of(spec.model_copy(update={"stream": any_rule}).key(), code)
        self._confirm_files()
        return self.folder.scores / key

    def _confirm_files(self) -> None:
        """The model may have been loaded long ago, and its scores must not be stored as another's."""
        spec = self.target.spec.model
        if spec.is_identified and spec.key() != self.facts.key:
            raise ModelChanged(spec.name)

    @property
    def _stream(self) -> StreamSpec:
        assert self.target.spec.model.stream
        return self.target.spec.model.stream


def _joined(files: list[BackgroundFile]) -> Iterator[list[BackgroundFile]]:
    group, group_s = [], 0.0
    for file in files:
        group.append(file)
        if (group_s := group_s + file.stated_s) >= JOB_S or file is files[-1]:
            yield group
            group, group_s = [], 0.0
