"""A URL's answers, kept on disk so that a run that stops does not pay for them again."""

import base64
import hashlib
import json
from contextlib import suppress
from pathlib import Path
from threading import Lock

from harness.io.storage import write_text
from harness.models.remote.replies import Answer

SAMPLE_SIZE = 32


def query_key(wav: bytes) -> str:
    return hashlib.sha256(wav).hexdigest()[:16]


class Journal:
    """Answers by the hash of the WAV file that was sent. Each is appended to a file as it arrives.

    Some queries keep their audio, so that they can be asked again to see whether the model has changed.
    These are the witnesses, which the caller chooses, and a sample of all other queries. The sample is
    the queries with the lowest hashes, so it is spread evenly over clips, captures and probes of the run.
    """

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self._lock = Lock()
        self.read()

    def read(self) -> None:
        """Start again from what the file holds."""
        self.answers: dict[str, Answer] = {}
        self.witnesses: dict[str, bytes] = {}
        self.sample: dict[str, bytes] = {}
        if self.path and self.path.is_file():
            for line in self.path.read_bytes().splitlines():
                # A kill may have cut a line short. Its query is then asked again.
                with suppress(ValueError, KeyError, TypeError):
                    entry = json.loads(line)
                    wav = base64.b64decode(entry["wav"])
                    self._note(entry["query"], entry["answer"], wav, entry["witness"])

    @property
    def repeatable(self) -> dict[bytes, Answer]:
        """The WAV files that are kept, each with its answer."""
        return {wav: self.answers[query] for query, wav in (self.witnesses | self.sample).items()}

    def keep(self, wav: bytes, answer: Answer, *, witness: bool = False) -> None:
        query = query_key(wav)
        with self._lock:
            self._note(query, answer, wav, witness)
            if self.path:
                self.path.parent.mkdir(parents=True, exist_ok=True)
                with self.path.open("a", encoding="ascii") as file:
                    file.write(self._line(query))

    def drop(self, queries: list[str]) -> None:
        for query in queries:
            for table in (self.answers, self.witnesses, self.sample):
                table.pop(query, None)
        if self.path and queries:
            write_text(self.path, "".join(map(self._line, self.answers)))

    def _note(self, query: str, answer: Answer, wav: bytes, witness: bool) -> None:
        self.answers[query] = answer
        if wav:
            (self.witnesses if witness else self.sample)[query] = wav
        if len(self.sample) > SAMPLE_SIZE:
            del self.sample[max(self.sample)]

    def _line(self, query: str) -> str:
        wav = base64.b64encode(self.witnesses.get(query) or self.sample.get(query, b"")).decode()
        answer, witness = self.answers[query], query in self.witnesses
        entry = {"query": query, "answer": answer, "witness": witness, "wav": wav}
        return f"\n{json.dumps(entry)}"
