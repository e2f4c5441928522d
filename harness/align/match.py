"""Correlating cells of a take with the recording. Transforming several at once costs a third as much."""

import functools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import fft

from harness.align import dsp
from harness.align.dsp import RATE, TINY
from harness.align.reference import Cell, TakeSignal
from harness.align.scan import Track
from harness.align.search import TEMPLATE_LEAD, TEMPLATE_LENGTH, Template
from harness.io.audio import Samples

STEPS_A_SECOND = 2 * RATE
MAIN_LOBE = round(0.0015 * STEPS_A_SECOND)


@dataclass(frozen=True)
class Match:
    """How well a cell fits the recording, in standard deviations, with its middle at each of many times."""

    curve: Samples
    first_s: float
    at_s: float
    z: float
    distinct: bool
    """Whether no other time fits nearly as well as `at_s`. For a tone or a steady vowel, several do."""

    @property
    def centre_s(self) -> float:
        return self.first_s + len(self.curve) // 2 / STEPS_A_SECOND

    def z_near(self, at_s: float) -> float:
        step = round((at_s - self.first_s) * STEPS_A_SECOND)
        return float(self.curve[step - MAIN_LOBE // 2 : step + MAIN_LOBE // 2 + 1].max())


class Matcher:
    def __init__(self, track: Track) -> None:
        self.track = track
        self._channel = functools.lru_cache(16)(lambda template, size: fft.rfft(template.response, size))

    def match(
        self, reference: TakeSignal, template: Template, expected_s: dict[Cell, float], reach_s: float
    ) -> dict[Cell, Match]:
        """Correlate each cell, filtered by the template, with the recording around its expected time."""
        reach = dsp.samples(reach_s)
        by_size = defaultdict(list)
        for cell in expected_s:
            length = cell.stop - cell.first + TEMPLATE_LENGTH + 2 * reach
            by_size[dsp.fast_size(length)].append(cell)
        matches: dict[Cell, Match] = {}
        for size, cells in by_size.items():
            played, recorded = np.zeros((2, len(cells), size), np.float32)
            firsts_s = []
            for row, cell in enumerate(cells):
                samples = reference.audio[cell.first : cell.stop]
                offset = dsp.samples(expected_s[cell] - cell.middle_s) - reach
                played[row, : len(samples)] = samples
                heard = recorded[row, : len(samples) + TEMPLATE_LENGTH + 2 * reach]
                self.track.audio.read_into(heard, cell.first + offset - TEMPLATE_LEAD)
                firsts_s.append(cell.middle_s + offset / RATE)
            curves = self._curves(played, recorded, template, reach)
            matches |= dict(zip(cells, _best(curves, firsts_s), strict=True))
        return matches

    def _curves(self, played: Samples, recorded: Samples, template: Template, reach: int) -> Samples:
        size = played.shape[1]
        cross, sent = fft.rfft(recorded), fft.rfft(played)
        sent *= self._channel(template, size)
        cross *= dsp.whitener(dsp.power(cross), size)
        cross *= np.conjugate(sent, out=sent)
        parts = cross.view(np.float32)
        deviations = np.sqrt(2 * np.einsum("ij,ij->i", parts, parts)) + TINY
        return fft.irfft(cross, 2 * size, norm="forward")[:, : 4 * reach + 1] / deviations[:, None]


def _best(curves: Samples, firsts_s: Sequence[float]) -> list[Match]:
    peaks, others = curves.argmax(axis=1).tolist(), curves.copy()
    for row, peak in enumerate(peaks):
        others[row, max(peak - MAIN_LOBE, 0) : peak + MAIN_LOBE] = 0
    return [
        Match(curve, first_s, first_s + dsp.peak_of(curve, peak) / STEPS_A_SECOND, z, z > 1.25 * rival)
        for curve, first_s, peak, z, rival in zip(
            curves, firsts_s, peaks, curves.max(axis=1).tolist(), others.max(axis=1).tolist(), strict=True
        )
    ]
