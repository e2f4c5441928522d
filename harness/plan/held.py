"""Audio that a run has just read, kept so that storing it and writing it into takes decode nothing again."""

from collections.abc import Callable

from harness.io.audio import Audio

MAX_BYTES = 256 << 20


class HeldAudio:
    """Audio by clip id, up to `MAX_BYTES`. An id holds the hash of its samples, so nothing goes stale.

    The first clips stay, and later ones are not held. A run passes over all its clips again and again, so
    dropping the oldest would drop each one just before it is needed.
    """

    def __init__(self) -> None:
        self._audio: dict[str, Audio] = {}
        self._bytes = 0

    def add(self, clip_id: str, audio: Audio) -> Audio:
        if clip_id not in self._audio and self._bytes + audio.samples.nbytes <= MAX_BYTES:
            self._audio[clip_id] = audio
            self._bytes += audio.samples.nbytes
        return audio

    def get(self, clip_id: str, load: Callable[[], Audio]) -> Audio:
        return self._audio.get(clip_id) or self.add(clip_id, load())

    def clear(self) -> None:
        self._audio, self._bytes = {}, 0
