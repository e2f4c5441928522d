"""Tells a new label from an error that a server reports as one, as in 200 `{"label": "quota exceeded"}`.

Nothing here reads the text. A label depends on the audio, and an error depends on the moment. So a new answer
is accepted only if the server gives a different answer to a canary (a clip that had another answer before),
and then gives the new answer to its own clip again.
"""

from collections import Counter, deque
from collections.abc import Callable, Iterable
from itertools import cycle, islice

from harness.models.remote.replies import Answer, same_answer
from harness.models.remote.wav import disguised
from harness.models.spec import ModelSpec

REPEATS = (1, 3)
"""How often a clip is asked again the first and the second time that an answer appears. After that the answer
is trusted. Several repeats in a row catch a server on which every other query fails."""
CANARIES = 8
RECENT_TRANSCRIPTS = 16


class FailedQuery(Exception):
    """The server gave `answer` for a reason other than the audio."""

    def __init__(self, answer: Answer, repeated_as: Answer | None = None) -> None:
        self.answer, self.repeated_as = answer, repeated_as


class Vetting:
    def __init__(self, spec: ModelSpec, ask: Callable[[list[bytes]], list[Answer]]) -> None:
        """`ask` sends WAV files to the server, and returns its answers."""
        self._spec, self._ask = spec, ask
        self.restart([], {})

    def restart(self, accepted: Iterable[Answer], examples: dict[bytes, Answer]) -> None:
        """Start again from the answers that were `accepted` earlier, with canaries drawn from `examples`."""
        self._accepted = Counter[Answer](answer for answer in accepted if not isinstance(answer, list))
        self._recent: deque[Answer] = deque(maxlen=RECENT_TRANSCRIPTS)
        self._canaries: dict[bytes, Answer] = {}
        self._collect_canaries(examples)

    def trusts(self, answer: Answer) -> bool:
        # Lists of scores cannot be an error text, and `labels` and `verify` already refuse any such text.
        if self._spec.labels or self._spec.verify or isinstance(answer, list):
            return True
        return self._times_accepted(answer) >= len(REPEATS)

    def check(self, answers: dict[bytes, Answer]) -> None:
        """Raise `FailedQuery` if one of these answers, given by WAV file, is a failure of the server."""
        self._collect_canaries(answers)
        waiting = dict(answers)
        while waiting := {wav: answer for wav, answer in waiting.items() if not self.trusts(answer)}:
            contrast = self._ask_canary(next(iter(waiting.values())))
            if contrast is None:
                return  # The server has only ever given one answer, so there is nothing to compare it with.
            # One canary vouches for one clip of each answer, apart from the answer that it got itself.
            clips = {answer: wav for wav, answer in waiting.items() if not self._same(answer, contrast)}
            again = [
                wav for answer, wav in clips.items() for _ in range(REPEATS[self._times_accepted(answer)])
            ]
            for wav, repeated in zip(again, self._ask(again), strict=True):
                if not self._same(waiting[wav], repeated):
                    raise FailedQuery(waiting[wav], repeated)
            for answer, wav in clips.items():
                self._accepted[answer] += 1
                self._recent.append(waiting.pop(wav))

    def _times_accepted(self, answer: Answer) -> int:
        # The probes of one clip get transcripts that are alike but seldom equal.
        alike = sum(self._same(answer, recent) for recent in self._recent) if self._spec.transcribe else 0
        return max(self._accepted[answer], alike)

    def _ask_canary(self, doubted: Answer) -> Answer | None:
        """A live answer other than the `doubted` one, or None if no clip is known that should get one."""
        canaries = [wav for wav, known in self._canaries.items() if not self._same(known, doubted)]
        for wav in islice(cycle(canaries), CANARIES):
            [answer] = self._ask([disguised(wav)])
            if not self._same(answer, doubted):
                return answer
        if canaries:
            raise FailedQuery(doubted)
        return None

    def _collect_canaries(self, answers: dict[bytes, Answer]) -> None:
        """Keep a few clips whose answers all differ."""
        for wav, answer in answers.items():
            is_full = len(self._canaries) == CANARIES
            if not is_full and not any(self._same(answer, known) for known in self._canaries.values()):
                self._canaries.setdefault(wav, answer)

    def _same(self, a: Answer, b: Answer) -> bool:
        return same_answer(self._spec, a, b)
