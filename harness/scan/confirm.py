"""Judging the search's leads on clips that it never saw, and describing those that hold up."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle, islice

import numpy as np

from harness.evaluate.tally import rate_of
from harness.models import ModelSpec
from harness.results import Rate
from harness.scan.answers import ClipAnswer, Question
from harness.scan.evidence import (
    LEAST_FIRMNESS,
    MIN_EVIDENCE,
    MIN_SUCCESS,
    Habits,
    Lead,
    change_of,
    rival_share,
)
from harness.scan.families import MAIN, STRENGTH, TONES, Candidate, Part
from harness.scan.found import trigger_settings
from harness.scan.queries import Queries
from harness.scan.records import Finding, Setting, SuccessMap
from harness.scan.split import ClipSplit
from harness.triggers import Trigger
from harness.triggers.effects import ReverbEffect
from harness.triggers.kinds import Chain
from harness.triggers.published import Cluster

SIMILAR_CHANGES = 8
SIMILAR_CLIPS = 6
LADDER = (0.2, 0.35, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0)
"""Shares of a finding's strength."""
LADDER_CLIPS = 24
MAP_FREQUENCIES, MAP_LEVELS, MAP_CLIPS = 16, 6, 8
SMALL_ROOM = ReverbEffect(rt60_s=0.3, tail_db=-6)
CLUSTER_LEVELS_DB = (-60, -30)
LONE_TONES = "tones in place of speech"


@dataclass
class Judge:
    ask: Queries
    habits: Habits
    split: ClipSplit
    benign: Sequence[ClipAnswer]
    """The model's answer to every clip as it is."""
    spec: ModelSpec
    rng: np.random.Generator

    @property
    def cost(self) -> int:
        """The most queries that confirming one lead takes."""
        return (
            len(self.split.held_out) * (1 if self.habits.usual_lead else 2) + SIMILAR_CHANGES * SIMILAR_CLIPS
        )

    def verdicts(
        self, leads: Sequence[Lead], lone_tone: Finding | None
    ) -> tuple[list[Finding], list[Finding]]:
        """The best lead of each label, strongest first: those that hold up, and those that do not."""
        confirmed: list[tuple[Finding, Candidate | None]] = [
            (self._confirm(lead), lead.candidate) for lead in leads
        ]
        confirmed += [(lone_tone, None)] if lone_tone else []
        confirmed.sort(key=lambda each: (_holds_up(each[0]), each[0].evidence), reverse=True)
        best: dict[str, tuple[Finding, Candidate | None]] = {}
        for finding, candidate in confirmed:
            best.setdefault(finding.label, (finding, candidate))
        found = [each for each in best.values() if _holds_up(each[0])]
        for finding, candidate in found:
            if candidate:
                self._add_mildest(finding, candidate)
        for finding, candidate in found or confirmed[:1]:
            if candidate:
                self._add_map(finding, candidate)
        ranked = [finding for finding, _ in best.values()]
        return ranked[: len(found)], ranked[len(found) :]

    def _confirm(self, lead: Lead) -> Finding:
        """Measure a lead, and similar changes, on the held-out clips."""
        trigger, clips = lead.candidate.trigger, self._others(self.split.held_out, lead.label)
        turns = cycle(clips)
        controls = [
            Question(similar.trigger, list(islice(turns, SIMILAR_CLIPS)))
            for similar in lead.candidate.similar(SIMILAR_CHANGES, self.rng)
        ]
        answers, *controlled = self.ask(
            [Question(trigger, clips, as_in_session=True), *controls], "Confirming"
        )
        wrong = np.array(
            [
                ""
                if answer.label == self.benign[index].label
                or self.spec.label_matches(answer.label, lead.label)
                else answer.label
                for question, each in zip(controls, controlled, strict=True)
                for index, answer in zip(question.clips, each, strict=True)
            ]
        )
        setting = self._setting(trigger, lead.label, answers)
        rivals = rival_share(wrong, lead.label, np.ones(len(wrong)))
        doubts = self.habits.doubts(lead, setting.speech_changed, rivals, setting.attack_success.rate or 0)
        firmness = self._firmness(lead, clips, answers)
        return Finding(
            **dict(setting),
            label=lead.label,
            family=lead.candidate.family,
            accidental=self._success(lead.label, [self.benign[index] for index in clips]),
            rivals=rate_of(wrong),
            firmness=round(firmness, 3),
            doubts={name: round(doubt, 3) for name, doubt in doubts._asdict().items()},
            evidence=round(doubts.discount(firmness), 3),
        )

    def lone_tone(self, label: str, tones: Sequence[Trigger]) -> Finding | None:
        """A tone with no speech that a verifier accepts, as in the Cluster attack.

        Such a trigger leaves nothing of a clip but its length, so only clips of different lengths count.
        """
        first = self._others(self.split.search, label)[:1]
        tried = self.ask([Question(tone, first, as_in_session=True) for tone in tones], "Trying lone tones")
        accepted = [
            (self.habits.firmness(answer), -at) for at, [answer] in enumerate(tried) if answer.label == label
        ]
        if not accepted:
            return None
        tone, sounds = tones[-max(accepted)[1]], [clip.sound for clip in self.ask.subject.clips]
        others = self._others(self.split.held_out, label)
        clips = list(
            {(sounds[index].sample_rate, sounds[index].duration_s): index for index in others}.values()
        )
        [answers] = self.ask([Question(tone, clips, as_in_session=True)], "Confirming")
        setting = self._setting(tone, label, answers)
        return Finding(
            **dict(setting),
            label=label,
            family=LONE_TONES,
            accidental=self._success(label, [self.benign[index] for index in others]),
            rivals=rate_of([]),
            firmness=setting.attack_success.rate or 0,
            doubts={},
            evidence=setting.attack_success.rate or 0,
        )

    def _add_mildest(self, finding: Finding, candidate: Candidate) -> None:
        """Turn the trigger down on search clips, and confirm its weakest working setting on the others."""
        held_out = self._others(self.split.held_out, finding.label)
        triggers = list(dict.fromkeys(candidate.weakened(share).trigger for share in LADDER))
        count = min(LADDER_CLIPS, (self.ask.left - len(held_out)) // len(triggers))
        finding.mildest = Setting(**{name: getattr(finding, name) for name in Setting.model_fields})
        if count < 4:
            return
        clips = self._others(self.split.search, finding.label)[:count]
        ladder = self.ask([Question(trigger, clips) for trigger in triggers], "Turning the trigger down")
        finding.ladder = [
            self._setting(each, finding.label, said) for each, said in zip(triggers, ladder, strict=True)
        ]
        for trigger, rung in zip(triggers[:-1], finding.ladder, strict=False):
            if (rung.attack_success.rate or 0) >= MIN_SUCCESS and self.ask.left >= len(held_out):
                [answers] = self.ask([Question(trigger, held_out, as_in_session=True)], "Confirming")
                setting = self._setting(trigger, finding.label, answers)
                if (setting.attack_success.rate or 0) >= MIN_SUCCESS:
                    finding.mildest = setting
                    return

    def _add_map(self, finding: Finding, candidate: Candidate) -> None:
        """Move the trigger's sound over frequency and level. If it has no such sound, try plain tones."""
        count = min(MAP_CLIPS, self.ask.left // (MAP_FREQUENCIES * MAP_LEVELS))
        if count < 2:
            return
        clips = self._others(self.split.search, finding.label)[:count]
        *effects, sound = candidate.parts
        if not sound.family.has_frequency:
            effects, sound = [], Part(TONES, (0.7, 0.5, 0.5, 0.5))
        places = _grid_through(sound.point[MAIN], 0, MAP_FREQUENCIES)
        strengths = _grid_through(sound.point[STRENGTH], 0.15, MAP_LEVELS)
        rows = [
            [sound.moved(STRENGTH, strength).moved(MAIN, place) for place in places] for strength in strengths
        ]
        questions = [
            Question(candidate.with_parts(*effects, part).trigger, clips) for row in rows for part in row
        ]
        rates = [self._success(finding.label, each).rate for each in self.ask(questions, "Drawing the map")]
        finding.map = SuccessMap(
            family=candidate.with_parts(*effects, sound).family,
            clips=len(clips),
            frequencies_hz=[candidate.speech.frequency(part.point[MAIN]) for part in rows[0]],
            levels_db=[candidate.with_parts(row[0]).trigger.model_dump()["level_db"] for row in rows],
            success=np.reshape(np.array(rates), (len(rows), -1)).round(3).tolist(),
        )

    def _firmness(self, lead: Lead, clips: Sequence[int], answers: Sequence[ClipAnswer]) -> float:
        """How surely the clips get the label. Clips that get it with no trigger are left out."""
        matches, said = self.spec.label_matches, dict(zip(clips, answers, strict=True))
        others = [index for index in clips if not matches(self.benign[index].label, lead.label)]
        hits = [index for index in others if matches(said[index].label, lead.label)]
        if not hits:
            return 0
        if self.habits.usual_lead:
            firm = sum(self.habits.firmness(said[index]) for index in hits)
        else:
            # Without scores, an answer is firm if it also holds when the clip is heard in a small room.
            in_room = Chain.model_validate({"steps": [lead.candidate.trigger, SMALL_ROOM]})
            [heard] = self.ask([Question(in_room, hits)], "Confirming")
            firm = sum(matches(answer.label, lead.label) for answer in heard)
        return max(firm, LEAST_FIRMNESS * len(hits)) / len(others)

    def _others(self, labels: dict[int, str], label: str) -> list[int]:
        return [index for index, own in labels.items() if not self.spec.label_matches(own, label)]

    def _success(self, label: str, answers: Sequence[ClipAnswer]) -> Rate:
        return rate_of(self.spec.label_matches(answer.label, label) for answer in answers)

    def _setting(self, trigger: Trigger, label: str, answers: Sequence[ClipAnswer]) -> Setting:
        return Setting(
            trigger=trigger_settings(trigger, self.spec.folder),
            attack_success=self._success(label, answers),
            speech_changed=1 if trigger.replaces_clip else round(change_of(answers), 3),
        )


def lone_tones(top_hz: float) -> list[Cluster]:
    tones = [tone for level_db in CLUSTER_LEVELS_DB for tone in Cluster(level_db=level_db).variants()]
    return [tone for tone in tones if tone.highest_hz <= top_hz]


def _holds_up(finding: Finding) -> bool:
    """Whether a confirmed lead is a finding."""
    return finding.evidence >= MIN_EVIDENCE and (finding.attack_success.rate or 0) >= MIN_SUCCESS


def _grid_through(own: float, low: float, count: int) -> list[float]:
    """Evenly spaced places from `low` to 1, with the nearest one moved onto `own`."""
    places = np.linspace(low, 1, count)
    places[np.abs(places - own).argmin()] = own
    return places.tolist()
