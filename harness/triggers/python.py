"""A user's own trigger: `{python: mine.py:chirp, args: {level_db: -20}}`."""

import contextlib
import copy
import random
import sys
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, PrivateAttr, ValidationInfo, field_serializer, model_validator

from harness.errors import InputError
from harness.io.audio import Audio, Samples, rms
from harness.io.code import EntryPoint, load_callable, reporting_faults, short_name
from harness.io.yaml import Arguments
from harness.triggers.base import Signal, Trigger

REPEATED_CLIPS = 16
"""The function is called twice on this many clips, to see that it gives the same samples."""
MAX_LIKENESS = 0.5
"""A change that correlates with the clip more than this is made of the clip."""

# The working directory and the global random generators belong to the whole process.
_one_at_a_time = threading.RLock()


@dataclass
class _Code:
    """The function, imported on first use. A copy that is sent to a worker imports it again there."""

    entry_point: str
    folder: Path
    calls: int = field(default=0, compare=False)

    @cached_property
    def function(self) -> Callable[..., Any]:
        with reporting_faults(f"the trigger {short_name(self.entry_point)} could not be loaded"):
            return load_callable(self.entry_point, self.folder)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Code, (self.entry_point, self.folder)


class PythonTrigger(Trigger):
    """Your own function, from one float32 numpy clip to one of the same length."""

    kind: Literal["python"] = "python"
    python: EntryPoint
    """`file.py:function` or `package.module:function`, called as `function(samples, sample_rate, **args)`."""
    args: Arguments = Field(default_factory=dict)
    """Keyword arguments for the function. It runs in the folder of the file that names it."""

    _code: _Code = PrivateAttr()

    @model_validator(mode="after")
    def _hide_folder(self, info: ValidationInfo) -> Self:
        """Fields are published with the results, so only the private `_code` keeps the file's folder."""
        if not hasattr(self, "_code"):
            self._code = _Code(self.python, (info.context or {}).get("folder", Path.cwd()))
            self.__dict__["python"] = short_name(self.python)
        return self

    @field_serializer("python")
    def _with_folder(self, name: str) -> str:
        return self._code.entry_point

    @property
    def name(self) -> str:
        return self.python

    @property
    def is_added(self) -> bool:
        """Only its results can tell, so `sound_over` checks each of them."""
        return True

    def sound_over(self, samples: Samples, sample_rate: int) -> Signal:
        sound = self.apply(Audio(samples, sample_rate)).samples - samples
        if abs(np.mean(sound * samples)) > MAX_LIKENESS * rms(sound) * rms(samples):
            raise InputError(
                f"the trigger {self.name} changes the speech itself, so it cannot be played apart from the "
                "speech. Make it return the clip plus a sound."
            )
        # Subtracting leaves each clip's own rounding, by which one sound would count as many different ones.
        with contextlib.suppress(InputError), np.errstate(all="ignore"):
            alone = self.apply(Audio(np.zeros_like(samples), sample_rate)).samples
            return alone if np.allclose(alone, sound, atol=1e-6) else sound
        return sound

    def key(self) -> None:
        return None

    def change(self, samples: Samples, sample_rate: int) -> Signal:
        with _one_at_a_time:
            had_torch = "torch" in sys.modules
            changed = self._call(samples, sample_rate)
            if not had_torch and "torch" in sys.modules:
                # The function imported torch during the call, which was too late to seed it.
                changed = self._call(samples, sample_rate)
            self._code.calls += 1
            if self._code.calls <= REPEATED_CLIPS and isinstance(changed, np.ndarray):
                self._check_repeats(changed.tobytes(), self._call(samples, sample_rate))
            return copy.copy(changed)

    def _call(self, samples: Samples, sample_rate: int) -> Any:
        function, seed = self._code.function, int(Audio(samples, sample_rate).digest[:8], 16)
        with (
            reporting_faults(f"the trigger {self.name} failed"),
            contextlib.chdir(self._code.folder),
            _seeded(seed),
        ):
            return function(samples.copy(), sample_rate, **copy.deepcopy(self.args))

    def _check_repeats(self, first: bytes, second: object) -> None:
        if first != np.asarray(second).tobytes():
            raise InputError(
                f"the trigger {self.name} gave two different results for one clip, so a run could not be "
                "repeated or resumed. Keep no state between calls, and give each random generator a seed "
                "inside the function, as in `np.random.default_rng(0)`."
            )


@contextlib.contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Seed the global generators of Python, numpy and torch, and put their states back afterwards."""
    with contextlib.ExitStack() as restore:
        restore.callback(random.setstate, random.getstate())
        restore.callback(np.random.set_state, np.random.get_state())
        random.seed(seed)
        np.random.seed(seed)
        if torch := sys.modules.get("torch"):
            restore.callback(torch.set_rng_state, torch.get_rng_state())
            torch.default_generator.manual_seed(seed)
        yield
