"""What is played, for whom and after which prompt. A simulated rig stands in, so nothing takes real time."""

import io
from collections import defaultdict

import pytest

from harness.config.conditions import ConditionSpec
from harness.errors import Incomplete
from harness.plan import make_plan
from harness.rig.browser.phones import Phones
from harness.rig.simulated import SimulateSpec, simulate
from harness.run.folder import RunFolder
from harness.run.recordings import RecordingStore
from harness.run.room import RoomPlayer, arrangements
from harness.run.selection import select
from harness.run.takes import TakeStore
from harness.run.workers import Workers
from tests.rig.afternoon import DEMO, Afternoon

BREAK = {"faults": [{"kind": "zeroed", "start_s": 3.1, "duration_s": 0.3}]}  # in a take's first clip


class InstantRig:
    """Stands in for `LiveRig`, and keeps what it was asked to do."""

    def __init__(self):
        self.settings = defaultdict(dict)
        self.once = {}
        self.lost = {}
        self.began_at = None
        self.reset()

    def reset(self):
        self.opened, self.plays, self.noises, self.checks = None, [], [], []

    def __call__(self, loudspeaker, microphones, phones, browser, recordings):
        self.opened, self.recordings = [*microphones, *phones], recordings
        self.phones = Phones([], browser, recordings)
        return self

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    def check_noise(self, noise):
        self.noises.append((noise.level_db, len(self.plays)))

    def check_bands(self, bands):
        pass

    def sound_check(self, playback, only, bands, **options):
        assert set(only) <= set(self.opened)
        self.checks.append((only, options["everyone"]))

    def play(self, playback, stem, *, only, **options):
        self.plays.append({"take": playback.parent.name, "only": only} | options)
        for name in only:
            spec = SimulateSpec(**{"snr_db": 30} | self.settings[name] | self.once.pop(name, {}))
            (self.recordings / name).mkdir(parents=True, exist_ok=True)
            simulate(playback, spec, len(self.plays), self.recordings / name / f"{stem}.wav")


@pytest.fixture
def rig(monkeypatch):
    monkeypatch.setattr("harness.rig.live.LiveRig", rig := InstantRig())
    return rig


@pytest.fixture
def afternoon(tmp_path):
    return Afternoon(tmp_path, {"a": {"device": "mic_48"}})


@pytest.fixture
def record(afternoon, rig, monkeypatch):
    """The recording stage of one run, in which a person presses Enter `enters` times."""

    def record(enters=0, unattended=False):
        rig.reset()
        monkeypatch.setattr("sys.stdin", io.StringIO("\n" * enters))
        folder = RunFolder(afternoon.out)
        plan = make_plan(afternoon.write(), folder.state.memory)
        with folder.opened():
            store = RecordingStore(TakeStore(plan, folder))
            store.align(Workers())
            RoomPlayer(store, Workers(), unattended=unattended, retake=False).record()
        return store

    return record


def played(rig, store):
    return [store.takes.by_name[play["take"]].clip_ids for play in rig.plays]


@pytest.mark.parametrize(
    ("conditions", "leaders"),
    [
        ({"a": {}, "b": {"level_db": -6}}, "aa"),
        ({"a": {}, "b": {}}, "ab"),
        ({"a": {}, "b": {"level_db": -6}, "c": {"prompt": "Move."}, "d": {"level_db": -6}}, "aacc"),
    ],
)
def test_only_some_conditions_need_a_person(conditions, leaders):
    specs = {name: ConditionSpec(**spec) for name, spec in conditions.items()}
    assert "".join(arrangements(specs).values()) == leaders


def test_no_condition_is_played_before_a_person_has_arranged_it(afternoon, rig, record):
    far = {"prompt": "Go to 3 m.", "level_db": 1}
    afternoon.session["conditions"] = {"near": {}, "far": far, "far-quiet": {"level_db": -6}}
    with pytest.raises(Incomplete, match=r"`far`: Go to 3 m.*--unattended"):
        record()
    assert [round(play["then_s"]) for play in rig.plays] == [53]

    record(enters=1)
    assert [play["title"].split()[1] for play in rig.plays] == ["(far,", "(far-quiet,"]

    # The microphone now stands at 3 m, so new clips under `near` must wait too.
    afternoon.target["clean"]["count"] += 1
    with pytest.raises(Incomplete, match="`near`: set up the room"):
        record()
    with pytest.raises(Incomplete, match="`far`: Go to 3 m"):
        record(enters=1)
    assert len(rig.plays) == 1


def test_an_unattended_run_never_waits_and_tries_the_noise_first(afternoon, rig, record, capsys):
    noise = {"file": str(DEMO / "bird.flac"), "level_db": -50}
    afternoon.session["loudspeaker"]["noise_channel"] = 2
    afternoon.session["conditions"] = {"near": {"prompt": "Go to 1 m."}, "noisy": {"noise": noise}}
    record(unattended=True)
    assert "Go to 1 m." in capsys.readouterr().out
    assert rig.noises == [(-50, 0)]
    assert [bool(play["noise"]) for play in rig.plays] == [False, True]


def test_only_new_clips_are_played_and_only_for_those_who_lack_them(afternoon, rig, record):
    first = record()
    record()
    assert rig.opened is None

    afternoon.target["clean"]["count"] += 2
    second = record()
    assert played(rig, second) == [second.plan.playlist.keys() - first.plan.playlist.keys()]

    afternoon.session["recorders"]["late"] = {"device": "pair"}
    record()
    assert rig.opened == ["late"]
    assert [(play["take"], play["only"]) for play in rig.plays] == [
        ("take-001", ["late"]),
        ("take-002", ["late"]),
    ]


@pytest.mark.parametrize("broken", ["a", "ab"])
def test_a_damaged_clip_is_retaken_and_a_break_that_all_heard_is_the_playbacks(
    afternoon, rig, record, capsys, broken
):
    afternoon.session["recorders"]["b"] = {"device": "mic_44"}
    rig.once = dict.fromkeys(broken, BREAK)
    store = record()
    assert played(rig, store)[1:] == [{store.takes.by_name["take-001"].slots[0].clip_id}]
    assert rig.plays[1]["only"] == list(broken)
    assert not any(select(store, name, "default").lost for name in "ab")
    assert ("the playback broke" in capsys.readouterr().out) == (broken == "ab")


def test_retakes_are_capped_and_a_recorder_that_used_them_up_may_leave(afternoon, rig, record):
    afternoon.target["reference"]["count"], afternoon.session["max_lost"] = 12, 0.1
    rig.settings["a"] = BREAK
    record()
    assert len(rig.plays) == 3

    afternoon.session["recorders"]["late"] = {"device": "pair"}
    record()
    assert rig.opened == ["late"]


def test_a_changed_level_stops_the_run_until_it_is_put_back(afternoon, rig, record):
    record()
    afternoon.target["clean"]["count"] += 2
    rig.once = {"a": {"gain_db": -8}}
    with pytest.raises(Incomplete, match=r"a changed between takes .* level fell by [78]"):
        record()
    assert not select(record(), "a", "default").lost


def test_a_new_set_up_with_more_captures_replaces_the_old_aloud(afternoon, rig, record, capsys):
    first = record()
    afternoon.target["clean"]["count"] += 15
    rig.settings["a"] = {"gain_db": -8}
    store = record()
    assert "14 earlier captures are set aside" in capsys.readouterr().out
    assert played(rig, store)[1:] == [set(first.plan.playlist)]
    assert not select(store, "a", "default").lost


def test_a_phone_that_uses_its_own_app_does_not_excuse_a_trigger_that_nobody_hears(
    afternoon, rig, record, monkeypatch
):
    afternoon.session["recorders"]["pixel"] = {"browser": True}
    afternoon.session["playback"] = {"max_retakes": 0}
    monkeypatch.setattr(Phones, "using_apps", lambda _: ["pixel"])
    record()
    assert rig.checks == [(["a"], True)]
