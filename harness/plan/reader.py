"""Lists, draws and reads clips. Copies of a clip count once, and what was read before is not read again."""

from collections.abc import Callable, Iterable, Mapping
from copy import copy as copied
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np

from harness.config.targets import MAX_CLIPS, AttackSpec, TargetSpec
from harness.errors import InputError
from harness.io.audio import Audio, to_db
from harness.io.clips import ClipFile, list_clips
from harness.io.storage import key_of, slug
from harness.io.terminal import track
from harness.io.yaml import content_key
from harness.plan.held import HeldAudio
from harness.plan.labels import labelling_for
from harness.plan.leakage import fingerprint
from harness.plan.parts import Clip, PlanState, Sound, trigger_alone, with_trigger
from harness.results import Role
from harness.triggers import Trigger

Pool = dict[str, ClipFile]
"""Files by the hash of their bytes."""

ORIGIN_CHARACTERS = 16


class ClipReader:
    """Adds what it learns to `state`."""

    def __init__(self, state: PlanState, seed: int) -> None:
        self.state, self.seed = state, seed
        self._by_digest = {sound.digest: sound for sound in state.sounds.values()}
        self._pools: dict[tuple[Path, str | None, str], Pool] = {}
        self._copies: dict[str, str] = {}
        self._drawn = 0
        self.held = HeldAudio()

    def under(self, seed: int) -> Self:
        """A reader that draws with another seed, and reads nothing again that this one has read."""
        reader = copied(self)
        reader.seed = seed
        return reader

    @property
    def notes(self) -> list[str]:
        """One note on the copies that were left out, since a public data set may hold dozens."""
        copies = list(self._copies.values())
        others = f" So are {len(copies) - 1} more copies." if len(copies) > 1 else ""
        return [f"{copy}, and is left out.{others}" for copy in copies[:1]]

    def pool(self, path: Path, target: TargetSpec) -> Pool:
        """The distinct clips of a data set, labelled for the target's model."""
        key = path, target.label_from, target.model.local_key()
        if key not in self._pools:
            labelling = labelling_for(target.model, target.label_from, self.state.classes)
            self._pools[key] = self.distinct(list_clips(path, labelling))
        return self._pools[key]

    def distinct(self, files: Iterable[ClipFile]) -> Pool:
        pool: Pool = {}
        for file in files:
            if (first := pool.setdefault(file.digest(), file)) is not file:
                self.leave_out(file, first)
        return pool

    def leave_out(self, copy: ClipFile, first: ClipFile, role: str = "") -> None:
        """Note that `copy` repeats the audio of `first`, which may be a clip of another `role`."""
        copy.read()  # Two empty or silent files are alike too, and that is the fault to name.
        if first.label != copy.label:
            raise InputError(
                f"{first} (`{first.label}`) and {copy} (`{copy.label}`) are the same audio "
                "under two labels. Remove one."
            )
        original = f"the {role} clip {first.name}" if role else first.name
        self._copies[str(copy)] = f"{copy.name} is the same audio as {original}"

    def draw(
        self, name: str, pool: Pool, count: int | None, order: Callable[[Mapping[str, str]], list[str]]
    ) -> Pool:
        """The first `count` files in an `order` of their labels, or those drawn under `name` before."""
        if count and count > len(pool):
            raise InputError(f"`count` is {count}, but there are {len(pool)} clips. Lower it, or add clips.")
        key = self._draw_key(name, pool, count)
        if key not in self.state.draws:
            self.state.draws[key] = order({digest: file.label for digest, file in pool.items()})[:count]
        self._drawn += len(self.state.draws[key])
        if self._drawn > MAX_CLIPS:
            raise InputError(f"the session needs more than the limit of {MAX_CLIPS:,} clips. Set a `count`.")
        return {digest: pool[digest] for digest in self.state.draws[key]}

    def migrate_attack_draw(
        self, old_name: str, name: str, pool: Pool, spec: AttackSpec, count: int | None
    ) -> None:
        """Keep an attack's draw from format 1, which was stored without its label, if it suits the label."""
        drawn = self.state.draws.pop(key_of(old_name, self.seed, spec.count, False, sorted(pool)), [])
        if len(drawn) == count and all(pool[digest].label != spec.label for digest in drawn):
            self.state.draws[self._draw_key(name, pool, count)] = drawn

    def _draw_key(self, name: str, pool: Pool, count: int | None) -> str:
        # The constant keeps this key equal to the one under which format 1 stored its other draws.
        return key_of(name, self.seed, count, True, sorted(pool))

    def read(self, files: Pool, role: Role, attack: str | None = None) -> list[Clip]:
        """The files' distinct sounds, in an order that their names, formats and rounding cannot change."""
        clips: dict[str, Clip] = {}
        no_trigger = content_key(None)
        for digest, file in track(files.items(), f"Reading {attack or role} clips"):
            key = key_of(digest, no_trigger)
            if key not in self.state.sounds:
                self.state.sounds[key] = self._sound(file.read(), file.path.stem)
            sound = self.state.sounds[key]
            clip = Clip(sound, file, role, sound, sound.fingerprint[:ORIGIN_CHARACTERS], attack)
            if (first := clips.setdefault(sound.digest, clip)) is not clip:
                self.leave_out(file, first.file)
        return sorted(clips.values(), key=lambda clip: (clip.origin, clip.sound.peak_db))

    def triggered(self, sources: list[Clip], attack: str, spec: AttackSpec, trigger: Trigger) -> list[Clip]:
        """Each of `sources` under a trigger. Users' code is run each time, since it may have changed."""
        from_attacker, trigger_key, clips = spec.source == "attacker", trigger.key(), []
        staging = [spec.source, spec.speech] if from_attacker or not spec.speech else []
        for source in track(sources, f"Applying {attack}"):
            key = key_of(source.file.digest(), trigger_key, *staging)
            if trigger_key is None or key not in self.state.sounds:
                speech = self.held.get(source.clip_id, source.load)
                audio = (with_trigger if spec.speech else trigger_alone)(source.file, speech, trigger)
                attackers = trigger_alone(source.file, speech, trigger) if from_attacker else None
                sound = self._sound(audio, f"{source.file.path.stem} {attack}", attackers)
                key = key if trigger_key else sound.digest
                self.state.sounds[key] = sound
            sound = self.state.sounds[key]
            origin = key_of(source.origin, trigger_key or trigger.name, *staging)
            # A sound that replaces the clip has no other source, and runs are paired on the sound itself.
            made_from = sound if trigger.replaces_clip or not spec.speech else source.sound
            clip = Clip(sound, source.file, "triggered", made_from, origin, attack, trigger)
            clips.append(replace(clip, from_attacker=from_attacker, with_speech=spec.speech))
        return clips

    def _sound(self, audio: Audio, name: str, attackers: Audio | None = None) -> Sound:
        """Audio that was seen before keeps its id, whatever its file is called now.

        With a part for the attacker's loudspeaker, `attackers`, the same samples are another sound.
        """
        digest = key_of(audio.digest, attackers.digest) if attackers else audio.digest
        played = [audio.samples - attackers.samples, attackers.samples] if attackers else audio.samples
        sound = Sound(
            clip_id=f"{slug(name)}-{digest}",
            digest=digest,
            sample_rate=audio.sample_rate,
            duration_s=audio.duration_s,
            peak_db=to_db(np.abs(played).max()),
            fingerprint=fingerprint(audio),
        )
        sound = self._by_digest.setdefault(digest, sound)
        self.held.add(sound.clip_id, audio)
        return sound
