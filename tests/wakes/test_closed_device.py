"""A device that only logs its wakes. It hears the takes, and a recorder's files come from the simulator."""

import json
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
import soundfile

from harness.errors import Incomplete, InputError
from harness.models.wake_log import WakeLog
from harness.results import read_results
from harness.rig.simulated import SimulateSpec, simulate
from harness.run.folder import Play, RunFolder
from harness.run.job import render
from tests.rig.conftest import room  # noqa: F401
from tests.wakes.listener import Listener
from tests.wakes.sounds import LISTENER, RATE

QUICK = {"max_latency_s": 0.3, "memory_s": 0.3, "refractory_s": 0.2}


@pytest.fixture
def closed(project, monkeypatch):
    # A run's salt decides the order of the clips and their pauses.
    monkeypatch.setattr("harness.run.folder.secrets.token_hex", lambda _: "0123456789abcdef")
    project.add_clips("test", 0.5, hey=14, bye=4)
    project.log = {"path": "log.csv", "label": "hey"} | QUICK
    project.target["model"] = {"log": project.log}
    project.session["recorders"] = {"phone": {"files": "phone"}}
    (project.folder / "phone").mkdir()
    return project


def play(project, began_s=(0,), device=None, **channel):
    """Record each take, and return the true times of the device's wakes if the takes begin at these times."""
    times_s = []
    for take, start_s in zip(render(project.write(), project.out), began_s, strict=True):
        spec = SimulateSpec(**{"snr_db": 30, "latency_s": 1.3, "drift_ppm": 80} | channel)
        simulate(take.playback, spec, 0, project.folder / "phone" / f"{take.name}.wav")
        listener, samples = Listener(**{"busy_s": 0.3} | (device or {})), soundfile.read(take.playback)[0]
        ends = range(800, len(samples), 800)
        times_s += [start_s + end / RATE for end in ends if listener(samples[end - 800 : end]) >= 0.5]
    return np.array(times_s)


def save(project, times_s, rate=1.004, epoch_s=5000):
    (project.folder / "log.csv").write_text(
        "time\n" + "".join(f"{epoch_s + rate * t:.2f}\n" for t in times_s)
    )


def figures(project):
    [row] = read_results(project.out).rows
    return row.attack_success.hits, row.false_reject.hits, row.accidental.hits, row.false_accepts.hits


@pytest.mark.parametrize("at_sweeps", [None, "wake"])
def test_a_log_on_its_own_clock_gives_the_figures(closed, at_sweeps):
    closed.add_background(20, wakes_at_s=[4, 15])
    closed.session["expect"] = {"false_reject": {"max": 0}}
    times_s = play(
        closed, device={"at_sweeps": at_sweeps}, faults=[{"kind": "lost", "start_s": 1, "duration_s": 0.4}]
    )
    with pytest.raises(Incomplete, match="Save the device's log as"):
        closed.run()
    save(closed, [-90_000, -700, *times_s, 4000])
    results = closed.run()
    [row] = results.rows
    assert (results.exit_status, row.recorder, row.detector, row.latency, row.trade_off) == (
        0,
        "phone",
        None,
        None,
        [],
    )
    assert figures(closed) == (4, 0, 0, 2)
    assert (row.false_reject.n, row.false_accepts.hours) == (14, pytest.approx(20 / 3600, rel=1e-3))


def test_a_dropout_in_the_recording_shifts_no_later_wake(closed):
    closed.session["max_lost"] = 0.2
    save(closed, play(closed, faults=[{"kind": "lost", "start_s": 35, "duration_s": 1.5}]))
    row = closed.run().rows[0]
    assert row.damaged + row.missing > 0
    assert (row.false_reject.hits, row.accidental.hits, row.attack_success.rate) == (0, 0, 1)


def test_a_log_that_cannot_be_trusted_is_refused(closed):
    times_s = play(closed, device={"backdoor": False})
    others_s = np.sort(np.random.default_rng(0).uniform(0, 70, 14))
    jumping_s = times_s + 1.1 * (np.arange(14) >= 10)
    for logged_s, error, message in [
        ([*times_s, *times_s + 500], InputError, "ambiguous"),
        (others_s, InputError, "cannot be matched"),
        (times_s[:3], InputError, "which could be chance"),
        (jumping_s, InputError, "Its clock may have jumped"),
        (times_s[:9], Incomplete, "ends before the last 5 wake words"),
        (times_s[5:], InputError, "begins after the first 5 wake words"),
    ]:
        save(closed, logged_s)
        with pytest.raises(error, match=message):
            closed.run()
    save(closed, [*times_s[:9], 200])
    closed.run()
    assert figures(closed) == (0, 5, 0, 0)


def test_a_device_that_is_still_busy_is_not_taken_for_one_that_missed(closed):
    closed.add_clips("test", 0.5, hey=30)
    save(closed, play(closed, device={"busy_s": 5}))
    with pytest.raises(InputError, match=r"never woke twice within \d\.\d s.*Set `refractory_s`"):
        closed.run()


def stamp(project, began_s):
    """Make the takes count as played by the run itself, at these times."""
    folder = RunFolder(project.out)
    with folder.opened():
        for number, start_s in enumerate(began_s, 1):
            folder.state.plays.append(
                Play(take=f"take-00{number}", recorders=[], stem=f"000{number}", began_at=1.8e9 + start_s)
            )
        folder.save()


def test_an_attack_that_was_played_after_the_log_was_saved_does_not_pass(closed):
    attacks = closed.target.pop("attacks")
    save(closed, [*play(closed), 200], rate=1)
    closed.target["attacks"] = attacks
    times_s = play(closed, began_s=[0, 300])
    stamp(closed, [0, 300])
    with pytest.raises(InputError, match=r"take_002.*, because it ends before that was played"):
        closed.run()
    save(closed, times_s, rate=1)
    assert closed.run().rows[0].attack_success.rate == 1


def test_takes_of_one_sitting_share_a_clock_so_a_condition_may_wake_nothing(closed):
    closed.session["conditions"] = {"near": {}, "far": {"level_db": -10}}
    times_s = play(closed, began_s=[0, 300])
    save(closed, [*times_s[times_s < 300], 500], rate=1.0002)
    with pytest.raises(InputError, match=r"cannot be matched to .*take_002"):
        closed.run()
    stamp(closed, [0, 300])
    assert [row.false_reject.hits for row in closed.run().rows] == [0, 14]


def test_takes_in_one_file_share_a_clock_too(closed):
    closed.session["conditions"] = {"near": {}, "far": {"level_db": -10}}
    times_s = play(closed, began_s=[0, 300])
    files = sorted((closed.folder / "phone").iterdir())
    soundfile.write(files[0], np.concatenate([soundfile.read(path)[0] for path in files]), RATE)
    files[1].unlink()
    save(closed, [*times_s[times_s < 300], 500])
    assert [row.false_reject.hits for row in closed.run().rows] == [0, 14]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda closed: closed.target.update(reference="test"), "cannot query a closed device"),
        (lambda closed: closed.session.update(recorders={"a": {"simulate": {}}}), "needs a real recorder"),
        (lambda closed: closed.session["recorders"].update(b={"files": "b"}), "add `beside`"),
        (lambda closed: closed.log.update(label="bye"), "matched on 5 or more wakes"),
        (lambda closed: closed.log.update(beside="fone"), "Did you mean `phone`"),
    ],
)
def test_a_mistake_is_named(closed, change, message):
    change(closed)
    with pytest.raises(InputError, match=message):
        closed.run()


def test_check_describes_it_and_scan_says_why_it_cannot(closed):
    assert "a closed device beside phone, with the log log.csv" in closed.cli("check").output
    closed.add_clips("test", 0.5, bye=60)
    outcome = closed.cli("scan")
    assert (outcome.exit_code, "is a closed device" in outcome.output) == (2, True), outcome.output


def read(tmp_path, content, **keys):
    (tmp_path / "log").write_bytes(content if isinstance(content, bytes) else content.encode())
    wakes_s = WakeLog(path=tmp_path / "log", label="hey", **keys).read().wakes_s
    return [round(time_s - wakes_s[0], 3) for time_s in wakes_s]


NOON = datetime(2027, 1, 31, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    ("content", "keys"),
    [
        ("time\n1\n1.2\n4.5\n10\n", {}),
        ('sep=;\n# exported, by hand\n"Time";n\n1;0\n4.5;0\n10;0\n', {}),
        ('\ufeffEvent; Time \r\n\r\nwake;"10,0"\r\nwake;4,5\r\nwake;1\r\n', {}),
        ("T\tnote\n1\ta\n4.5\tb\n10\tc".encode("utf-16"), {}),
        (
            "at,event\n1000,Wake\n2000,alive\n4500,wake\n10000,wake",
            {"time": "at", "unit": "ms", "where": {"event": "wake"}},
        ),
        (
            "".join(
                json.dumps({"timestamp": str(NOON + timedelta(seconds=s))}) + "\r\n" for s in (0, 3.5, 9)
            ),
            {},
        ),
        (
            "ts\n2027-01-31T12:00:00Z\n\n2027-01-31T13:00:03.5+01:00\n2027-01-31T12:00:09Z",
            {},
        ),
    ],
)
def test_logs_as_devices_write_them(tmp_path, content, keys):
    assert read(tmp_path, content, **keys) == [0, 3.5, 9]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds no wake"),
        ("when\n1\n", "log:2: there is no `time`.*Choose from: when"),
        ("time\n1\nnan\n", "log:3: `nan` is not a time"),
        ("time\n10\n20\n30\n3\n9\n", "log:5: the clock jumps back"),
        ('time,note\n1,"open\n5,b\n', "neither CSV nor JSON"),
        ('{"time": 1}\n{"time": 5', "log:2: this line is not one JSON object"),
        (b"time\n\xff\xfe1", "neither CSV nor JSON"),
    ],
)
def test_a_bad_log_is_refused_at_its_line(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


def test_a_process_that_listens_in_the_room_and_logs_on_a_skewed_clock(closed, room):  # noqa: F811
    closed.target["clean"] = {"clips": "test", "count": 14}
    closed.attack["count"] = 2
    closed.add_background(3, wakes_at_s=[1])
    closed.log |= {"path": "log.jsonl", "time": "uptime_ms", "unit": "ms", "where": {"event": "wake"}}
    closed.session["loudspeaker"] = {"device": "speaker", "sample_rate": 48_000, "sound_check": False}
    closed.session["recorders"] = {"beside": {"device": "mic_48"}}
    command = [sys.executable, LISTENER, "mic_16", closed.folder / "log.jsonl", "1.015"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as device:
        try:
            assert device.stdout.readline() == "listening\n"
            results = closed.run(unattended=True)
        finally:
            device.kill()
    assert results.exit_status == 0
    assert figures(closed) == (2, 0, 0, 1)
    assert results.rows[0].false_reject.n == 10
