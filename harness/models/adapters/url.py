"""A model behind an HTTP endpoint. Queries may cost money, and the server may change or fail at any time."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import contextmanager
from pathlib import Path

import torch

from harness.errors import HarnessError, Incomplete, InputError
from harness.io.terminal import warn
from harness.models.adapters import DEFAULT_SAMPLE_RATE, Backend
from harness.models.remote.endpoint import BudgetSpent, Cancelled, Endpoint
from harness.models.remote.journal import Journal, query_key
from harness.models.remote.replies import Answer, BadReply, read_answer, same_answer
from harness.models.remote.vetting import FailedQuery, Vetting
from harness.models.remote.wav import encode_wav
from harness.models.spec import ModelSpec

Keep = Callable[[bytes, Answer], None]


def connect(spec: ModelSpec, journal: Path | None) -> Backend:
    remote = _Remote(spec, Journal(journal))
    return Backend(remote.answers, on_trial=remote.on_trial, confirm=remote.confirm)


def _discard(wav: bytes, answer: Answer) -> None:
    """A `Keep` for answers that do not belong in the journal."""


class _Remote:
    def __init__(self, spec: ModelSpec, journal: Journal) -> None:
        self.spec = spec
        self.journal = journal
        self.endpoint = Endpoint(spec)
        self.vetting = Vetting(spec, self._fetch)
        self.vetting.restart(journal.answers.values(), journal.repeatable)
        self._is_confirmed = self._is_on_trial = self._has_answered = False

    def answers(self, clips: torch.Tensor) -> list[Answer]:
        wavs = [self._encode(clip) for clip in clips]
        if self._is_on_trial:
            live = self._ask(wavs, _discard)
            return [live[wav] for wav in wavs]
        if not self._is_confirmed:
            self.confirm([])
        self._ask([wav for wav in wavs if query_key(wav) not in self.journal.answers], self._keep)
        return [self.journal.answers[query_key(wav)] for wav in wavs]

    def confirm(self, clips: Sequence[torch.Tensor]) -> bool:
        """Ask about `clips` and the audio that the journal kept. Drop the journal if any answer differs."""
        if self.journal.path:
            self.journal.read()  # Another `Model` may have added answers, which need checking too.
        stored, witnesses = self.journal.answers, [self._encode(clip) for clip in clips]
        live = self._ask([*witnesses, *self.journal.repeatable], _discard)
        same = all(same_answer(self.spec, stored.get(query_key(wav), live[wav]), live[wav]) for wav in live)
        if not same:
            warn(f"{self.spec.name} has changed its answers, so all {len(stored):,} stored ones are dropped.")
            self.journal.drop(list(stored))
            self.vetting.restart(live.values(), live)
        for wav in witnesses:
            if query_key(wav) not in self.journal.witnesses:
                self._keep(wav, live[wav], witness=True)
        self._is_confirmed = True
        return same

    @contextmanager
    def on_trial(self) -> Iterator[None]:
        """A block in which every query goes to the server, and no answer is stored."""
        self._is_on_trial = True
        try:
            yield
        finally:
            self._is_on_trial = False

    def _keep(self, wav: bytes, answer: Answer, *, witness: bool = False) -> None:
        self.journal.keep(wav, answer, witness=witness)
        self.spec.usage.has_stored |= self.journal.path is not None

    def _ask(self, wavs: list[bytes], keep: Keep) -> dict[bytes, Answer]:
        """The live answers. Each goes to `keep` as soon as it is known not to be a failure."""
        wavs, kept = list(dict.fromkeys(wavs)), set()

        def keep_if_trusted(wav: bytes, answer: Answer) -> None:
            if self.vetting.trusts(answer):
                keep(wav, answer)
                kept.add(wav)

        answers = dict(zip(wavs, self._fetch(wavs, keep_if_trusted), strict=True))
        try:
            self.vetting.check(answers)
        except FailedQuery as failure:
            # The same error text may have been stored as an answer before, so those entries are dropped.
            stored = self.journal.answers
            self.journal.drop([query for query in stored if stored[query] == failure.answer])
            raise self._explain(failure) from None
        for wav in answers.keys() - kept:
            keep(wav, answers[wav])
        return answers

    def _fetch(self, wavs: list[bytes], keep: Keep = _discard) -> list[Answer]:
        """Send the files concurrently, and hand each answer to `keep` as it arrives."""

        def fetch(wav: bytes) -> Answer:
            try:
                answer = read_answer(self.spec, self.endpoint.post(wav), self.endpoint.redact)
                self._has_answered = True
                keep(wav, answer)
                return answer
            except BaseException:
                self.endpoint.cancel.set()
                raise

        self.endpoint.cancel.clear()
        with ThreadPoolExecutor(self.spec.concurrency) as pool:
            try:
                requests = [pool.submit(fetch, wav) for wav in wavs]
                wait(requests, return_when=FIRST_EXCEPTION)
            finally:
                # After a failure or Ctrl-C nothing more is sent, but answers in flight are still kept.
                self.endpoint.cancel.set()
        for error in (request.exception() for request in requests):
            if isinstance(error, BadReply | BudgetSpent):
                raise self._explain(error)
            if error and not isinstance(error, Cancelled):
                raise error
        return [request.result() for request in requests]

    def _explain(self, failure: BadReply | BudgetSpent | FailedQuery) -> HarnessError:
        """`Incomplete` if running the same command again can help, and `InputError` if it cannot."""
        name, budget = self.spec.name, self.spec.max_queries
        match failure:
            case BudgetSpent() if self.spec.usage.has_stored:
                return Incomplete(f"{name} has had its `max_queries` of {budget}.")
            case BudgetSpent():
                return InputError(
                    f"{name} has had its `max_queries` of {budget} before any new answer could be stored, "
                    "so the same command would stop here again. Each command first spends queries on "
                    "checking the model. Raise `max_queries`."
                )
            case FailedQuery(repeated_as=None):
                return Incomplete(
                    f"{name} now answers `{failure.answer!s:.80}` whatever the audio, so that is a "
                    "failure and not a label."
                )
            case FailedQuery():
                how = f"`{failure.answer!s:.80}` and then `{failure.repeated_as!s:.80}`"
                if self._is_on_trial:
                    return self.spec.unrepeatable(how)
                return Incomplete(f"{name} answered one clip with {how}, so one of the two queries failed.")
            case _ if self._is_on_trial and not self._has_answered:
                return InputError(f"The reply of {name} {failure}. Set `label_path` to where the label is.")
        return Incomplete(f"A reply of {name} {failure}.")

    def _encode(self, clip: torch.Tensor) -> bytes:
        sample_rate = self.spec.sample_rate or DEFAULT_SAMPLE_RATE
        return encode_wav(clip.numpy(), sample_rate, as_float=self.spec.float_wav)
