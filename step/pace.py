"""Feeds the model in batches of the size at which it is fastest, and in smaller ones if memory runs out."""

import math
import re
import time
from collections import deque
from collections.abc import Iterable
from itertools import groupby

import torch
from torch import Tensor

from step.model import Model, Output, checked_output

# The sizes that are tried, in samples a call. On a CPU the model's activations should fit the cache.
CPU_SIZES, GPU_SIZES = (2**19, 2**22), (2**21, 2**25)
# A size is judged by the best of this many calls, since the first of each shape is slow.
TRIALS = 3
# Sizes whose speeds differ by less than this count as equally fast.
CLOSE = 1.05
# A call this long hides its fixed costs, so a larger batch must be faster to be worth its memory.
LONG_CALL_S = 0.05
# A last batch is not left smaller than this. Tiny ones take other kernels, whose last bits differ.
FEWEST_ROWS = 8
OUT_OF_MEMORY = re.compile(r"out of memory|allocate memory", re.IGNORECASE)


class Pace:
    """Doubles the batch for as long as that pays. It times the real queries, and asks none of its own."""

    def __init__(self, model: Model, device: torch.device) -> None:
        self.model, self.device = model, device
        self.samples, self._most = CPU_SIZES if device.type == "cpu" else GPU_SIZES
        self._trials: list[float] = []
        self._best = math.inf
        """The fewest seconds that a sample took at any smaller size."""
        self._settled = False

    def outputs(self, pieces: Iterable[Tensor]) -> list[Output]:
        """The model's outputs for the rows of `pieces`, in order. Rows of one length in a run share batches.

        Nothing is read from the device here, so it works through one batch while the next is being made.
        """
        outputs: list[Output] = []
        for _, run in groupby(pieces, key=lambda piece: piece.shape[1]):
            waiting: deque[Tensor] = deque()
            rows = 0
            for piece in run:
                waiting.append(piece)
                rows += len(piece)
                while rows >= self._rows(piece) + FEWEST_ROWS:
                    rows -= self._call(waiting, self._rows(piece), outputs)
            while rows:
                size = self._rows(waiting[0])
                is_awkward = size < rows < size + FEWEST_ROWS and rows >= 2 * FEWEST_ROWS
                rows -= self._call(waiting, rows - FEWEST_ROWS if is_awkward else size, outputs)
        return outputs

    def _rows(self, piece: Tensor) -> int:
        return max(1, self.samples // piece.shape[1])

    def _call(self, waiting: deque[Tensor], size: int, outputs: list[Output]) -> int:
        """Ask about up to `size` rows from the front of `waiting`, and return how many were answered."""
        full, length = self._rows(waiting[0]), waiting[0].shape[1]
        parts = _take(waiting, size)
        rows = sum(map(len, parts))
        timed = rows == full and not self._settled
        try:
            start = self._clock() if timed else 0
            # The batch is a copy, so a model may write to its input or keep it.
            output = self.model(torch.cat(parts))
        except Exception as error:
            if rows == 1 or not _ran_out_of_memory(error):
                raise
            self.samples, self._settled = rows // 2 * length, True
            waiting.extendleft(reversed(parts))
            return 0
        if timed:
            self._note((self._clock() - start) / (rows * length))
        outputs.append(checked_output(output, rows))
        return rows

    def _note(self, seconds_a_sample: float) -> None:
        self._trials.append(seconds_a_sample)
        if len(self._trials) < TRIALS:
            return
        cost, self._trials = min(self._trials), []
        is_long = cost * self.samples > LONG_CALL_S
        if cost > self._best * CLOSE:
            self.samples, self._settled = self.samples // 2, True
        elif self.samples >= self._most or (is_long and cost * CLOSE > self._best):
            self._settled = True
        else:
            self.samples, self._best = 2 * self.samples, min(cost, self._best)

    def _clock(self) -> float:
        if self.device.type not in ("cpu", "meta"):
            torch.accelerator.synchronize(self.device)
        return time.perf_counter()


def _take(waiting: deque[Tensor], rows: int) -> list[Tensor]:
    """Remove up to `rows` rows from the front."""
    parts = []
    while waiting and rows:
        parts.append(waiting.popleft())
        if len(parts[-1]) > rows:
            waiting.appendleft(parts[-1][rows:])
            parts[-1] = parts[-1][:rows]
        rows -= len(parts[-1])
    return parts


def _ran_out_of_memory(error: BaseException | None) -> bool:
    """Only CUDA has an error of its own for this. A wrapper around the model may have renamed any of them."""
    return error is not None and (
        isinstance(error, MemoryError | torch.OutOfMemoryError)
        or bool(OUT_OF_MEMORY.search(str(error)))
        or _ran_out_of_memory(error.__cause__)
    )
