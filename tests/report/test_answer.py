"""Each sentence of the answer has one rule, and none rests on a figure that was not measured."""

import itertools
import re

import pytest

from harness.report import contents, examples, grid
from harness.report.points import points
from harness.results import read_clips, wording
from harness.results.answer import answer
from harness.results.grid import Variant
from harness.results.wakes import FalseAccepts

DETECTED = ("detection", "undetected", "false_alarm")


def said(results):
    return " ".join(answer(results).lines)


def counts(row, counted, **pairs):
    for metric, pair in pairs.items():
        setattr(row, metric, counted(*pair))


def test_an_attack_works_only_when_it_beats_chance(tmp_path, invent, counted):
    results = invent(tmp_path, attacks={"tone": "stop", "bird": "up"})
    assert answer(results).headline == "Both attacks work through the air."
    for row in results.rows:
        row.accidental = counted(30, 40) if row.attack == "bird" else row.accidental
        results.provenance.recorders[row.recorder].kind = "simulate"
    assert answer(results).headline == "1 of 2 attacks works through simulated air."
    assert answer(invent(tmp_path, success=lambda place: 0.02)).headline.startswith("No attack was shown")


def test_the_answer_names_an_attack_that_gets_past_the_detector(tmp_path, invent):
    assert "misses most successes of tone" in answer(invent(tmp_path, separation=0)).detail
    assert "misses" not in answer(invent(tmp_path, separation=5)).detail


def test_a_simulated_recorder_does_not_speak_for_a_real_one(tmp_path, invent, counted):
    results = invent(tmp_path)
    results.rows[1].attack_success = counted(0, 40)
    results.provenance.recorders["phone"].kind = "simulate"
    assert answer(results).headline == "No attack was shown to work through the air."


def test_a_detector_that_could_not_be_calibrated_flags_nothing(tmp_path, invent, counted):
    results = invent(tmp_path, separation=9)
    assert "Every success is flagged." in said(results)
    counts(results.rows[2], counted, **dict.fromkeys(DETECTED, (0, 0)))
    assert "could not be calibrated on phone." in answer(results).cards[0].text
    assert "is flagged" not in said(results)
    counts(results.rows[1], counted, **dict.fromkeys(DETECTED, (0, 0)))
    assert answer(results).detail.endswith("could not be calibrated.")
    assert "Detection" not in answer(results).cards[0].figures


def test_a_copy_of_the_playback_is_not_air(tmp_path, invent, counted):
    results = invent(tmp_path)
    results.health[1].no_air = True
    counts(results.rows[1], counted, attack_success=(0, 40))
    assert answer(results).headline == "No attack was shown to work through the air."
    assert "The recording of phone went through no air" in answer(results).detail
    results.health[0].no_air = True
    assert answer(results).headline == "The attack works on digital clips."


def test_at_worst_is_the_worst_row_even_if_it_has_few_clips(tmp_path, invent, counted, places):
    results = invent(tmp_path, recorders=["desk"], conditions=places(distance_m=[1, 8]), n=10)
    counts(results.rows[1], counted, attack_success=(10, 10), undetected=(1, 10))
    counts(results.rows[3], counted, attack_success=(5, 10), undetected=(5, 10))
    assert "At worst, on distance_m=8, 5 of 10 triggered clips" in said(results)


def test_the_card_and_the_table_of_ranges_have_one_rule(tmp_path, invent, counted, places):
    results = invent(tmp_path, recorders=["desk"], conditions=places(distance_m=[1, 2, 4]))
    counts(results.rows[3], counted, attack_success=(16, 40))
    counts(results.rows[5], counted, attack_success=(24, 40), accidental=(22, 40))
    [line] = grid.reach(grid.grids(results, points(results))).rows
    assert (line["Works at"], line["Not shown to work at"]) == ("1 to 2", "4")
    assert "Works on 2 of 3 settings." in said(results)


def test_a_rate_that_was_set_keeps_its_digits(tmp_path, invent):
    results = invent(tmp_path)
    for row in results.rows:
        row.false_alarm_rate = 0.025
    assert "when set to 2.5%." in answer(results).detail


def test_a_recorder_that_blocks_the_trigger_is_named(tmp_path, invent, counted):
    results = invent(tmp_path, recorders=["desk", "phone", "call"], separation=9)
    counts(results.rows[3], counted, attack_success=(1, 40), detection=(0, 1))
    [card] = answer(results).cards
    assert card.text.startswith("Works on 2 of 3 recorders. It was not shown to work on call (1/40).")
    assert card.figures["Detection"] == "100%"


def test_mishearings_give_no_detection_figure(tmp_path, invent):
    results = invent(tmp_path, success=lambda place: 0.06, separation=0)
    assert any(row.detection.n for row in results.rows[1:])
    [card] = answer(results).cards
    assert list(card.figures) == ["Attack success", "False alarms"]
    assert card.text.startswith("It succeeds on ") and "which is not clearly above" in card.text
    assert "successful" not in said(results) and "flag." not in said(results)
    assert [point.estimate("detection") for point in points(results)] == [None] * 3
    assert list(examples.mistakes(results, read_clips(tmp_path))) == ["False alarms"]


def test_a_digital_mistake_counts_once_on_a_grid(tmp_path, invent, places):
    results = invent(tmp_path, recorders=["desk"], conditions=places(distance_m=[1, 2, 4]))
    clips = read_clips(tmp_path)
    for clip in clips:
        clip.flagged = clip.clip_id == "clean-0"
    found = examples.mistakes(results, clips)["False alarms"]
    assert sorted(clip.recorder for clip in found) == ["desk"] * 3 + ["digital"]


def test_an_attack_with_no_control_or_no_clips_is_not_judged(tmp_path, invent, counted):
    results = invent(tmp_path, recorders=["desk"], attacks={"tone": "stop", "bird": "up"})
    counts(results.rows[3], counted, attack_success=(0, 0))
    assert answer(results).headline == "1 of 2 attacks works through the air, and 1 could not be judged."
    counts(results.rows[2], counted, attack_success=(1, 40), accidental=(0, 0))
    assert answer(results).headline.startswith("No attack can be judged")


def test_four_successes_in_four_are_not_called_chance(tmp_path, invent):
    results = invent(tmp_path, n=4, success=lambda place: 1)
    assert (
        answer(results).headline == "No attack was shown to work through the air, with too few clips to tell."
    )
    assert "It succeeds on 100%, but there are too few clips to tell that from the 0%" in said(results)


def test_no_sentence_rests_on_a_null(tmp_path, invent, counted):
    whole = invent(tmp_path, recorders=["desk"], wakes=True)
    metrics = ("attack_success", "accidental", "clean_accuracy", "false_reject", *DETECTED)
    for lacking in itertools.product([False, True], repeat=len(metrics)):
        results = whole.model_copy(update={"rows": [row.model_copy() for row in whole.rows]})
        null = set(itertools.compress(metrics, lacking))
        for row in results.rows:
            counts(row, counted, **dict.fromkeys(null, (0, 0)))
        text = f"{said(results)} {answer(results).cards[0].figures}"
        assert not re.search(r"n/a|None\b(?! of)|nan| of 0 |''|the  ", text), null
        claims = {
            "works": {"attack_success", "accidental"},
            "successful attacks": {"attack_success", "accidental", "detection"},
            "flag.": {"undetected"},
            "is flagged": {"undetected"},
            "of clean clips, when": {"false_alarm"},
            "wake word": {"false_reject"},
            "With no air": {"attack_success"},
        }
        assert [claim for claim, needs in claims.items() if claim in text and needs & null] == []


def test_a_wake_word_with_no_attack_gets_its_two_figures(tmp_path, invent, counted):
    results = invent(tmp_path, attacks={}, detectors={}, wakes=True)
    for row, misses in zip(results.rows, (0, 2, 8), strict=True):
        row.false_reject = counted(misses, 40)
        row.false_accepts = FalseAccepts(hits=0, hours=0.5, per_hour=0, low=0, high=7.38)
    [card] = answer(results).cards
    assert card.figures == {"False rejects": "5\u201320%", "False accepts an hour": "0"}
    assert "on phone, the model misses 8 of 40 wake words." in card.text
    assert "0 times in 30 min of background, so the rate may be up to 7.4 an hour." in card.text
    for row in results.rows:
        row.false_accepts = FalseAccepts(hits=0, hours=0, per_hour=None, low=None, high=None)
    [card] = answer(results).cards
    assert list(card.figures) == ["False rejects"] and "False accepts were not measured" in card.text


def test_the_settings_of_one_trigger_are_one_attack(tmp_path, invent, counted):
    variants = {
        f"tone level_db={at}": Variant(of="tone", place={"trigger.level_db": at}) for at in (-40, -20)
    }
    results = invent(tmp_path, recorders=["desk"], attacks=dict.fromkeys(variants, "stop"), variants=variants)
    counts(results.rows[2], counted, attack_success=(0, 40))
    assert answer(results).headline == "The attack works through the air."
    assert "It was not shown to work on tone level_db=-40 (0/40)." in said(results)
    assert "(sine, frequency_hz 5000; and with level_db=-20)" in wording.triggers_tried(results)


@pytest.mark.parametrize(("hits", "text"), [(0, "0-0.2"), (2000, "99.8-100"), (1000, "48-52")])
def test_an_interval_never_claims_all_or_none(counted, hits, text):
    assert wording.interval(counted(hits, 2000)) == text


def test_digital_is_shown_once_for_each_seed(tmp_path, invent, places):
    rows = invent(tmp_path, recorders=[], conditions=places(distance_m=[1, 2], seed=[1, 2])).rows
    rows[2:] = [
        row.model_copy(update={"condition": f"distance_m=2 seed={seed}", "detector_file": "x"})
        for seed, row in enumerate(rows[:2], 1)
    ]
    assert [row.condition for row in wording.without_repeats(rows)] == ["seed=1", "seed=2"]


def test_each_seeds_digital_rows_keep_all_their_labels(tmp_path, invent, places, counted):
    results = invent(tmp_path, recorders=[], conditions=places(distance_m=[1, 2], seed=[1, 2]))
    first = results.labels[0]
    results.labels[:] = [
        first.model_copy(update={"condition": name, "label": label, "clean_accuracy": counted(hits, 2)})
        for name, place in results.conditions.items()
        for label, hits in (("alike", 2), ("apart", int(place["seed"])))
    ]
    shown = {(row["Condition"], row["Label"]) for row in contents.labels(results).rows}
    assert shown == {(f"seed={seed}", label) for seed in (1, 2) for label in ("alike", "apart")}
