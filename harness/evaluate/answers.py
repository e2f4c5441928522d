"""A model's answers to probes, kept on disk so that a new threshold, scorer or clip repeats no query."""

import sqlite3
from collections.abc import Iterator, MutableMapping
from pathlib import Path


class AnswerCache(MutableMapping[str, str]):
    """A dictionary in an SQLite file, for `step.Detector`'s `answers`."""

    WRITES_PER_COMMIT = 500

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._db = sqlite3.connect(path, timeout=60)
        self._db.execute("CREATE TABLE IF NOT EXISTS answers (probe TEXT PRIMARY KEY, answer TEXT)")

    def __getitem__(self, probe: str) -> str:
        found = self._db.execute("SELECT answer FROM answers WHERE probe = ?", [probe]).fetchone()
        if found is None:
            raise KeyError(probe)
        return found[0]

    def __setitem__(self, probe: str, answer: str) -> None:
        self._db.execute("INSERT OR REPLACE INTO answers VALUES (?, ?)", [probe, answer])
        if self._db.total_changes % self.WRITES_PER_COMMIT == 0:
            self._db.commit()

    def __delitem__(self, probe: str) -> None:
        self._db.execute("DELETE FROM answers WHERE probe = ?", [probe])

    def __iter__(self) -> Iterator[str]:
        return (probe for (probe,) in self._db.execute("SELECT probe FROM answers"))

    def __len__(self) -> int:
        return self._db.execute("SELECT count(*) FROM answers").fetchone()[0]

    def close(self) -> None:
        self._db.commit()
        self._db.close()
