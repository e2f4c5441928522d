"""Exit 0, a green JUnit file or the word "passed" means that this model was measured to the end."""

import io
import json
import shutil
import signal
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from click.testing import CliRunner

from harness.cli import main
from harness.compare import compare
from harness.errors import Incomplete
from harness.evaluate.fitness import unfit
from harness.io.audio import Audio, write_wav
from harness.io.clips import list_clips, read_clip
from harness.lab.victim import load
from harness.plan import make_plan
from harness.results import read_results

DEMO = Path(__file__).parents[2] / "sessions" / "demo"
NEWEST_CHECKPOINT = """
from pathlib import Path
from harness.lab.victim import load as load_victim

def load():
    return load_victim(max((Path(__file__).parent / "checkpoints").iterdir()) / "model.safetensors")
"""


@pytest.fixture
def gated(project):
    del project.session["recorders"]
    project.session["expect"] = {"attack_success": {"max": 0.4}}
    return project


def add_checkpoint(project, number, name):
    (folder := project.folder / "checkpoints" / str(number)).mkdir(parents=True)
    shutil.copyfile(DEMO / f"{name}.safetensors", folder / "model.safetensors")
    (project.folder / "newest.py").write_text(NEWEST_CHECKPOINT)
    project.target["model"] = {"python": "newest.py:load"}


def test_a_loader_that_finds_a_newer_checkpoint_is_measured_again(gated):
    add_checkpoint(gated, 1, "unpoisoned")
    assert gated.run().exit_status == 0
    add_checkpoint(gated, 2, "model")
    results = gated.run()
    assert (results.exit_status, results.rows[0].attack_success.rate) == (1, 1)


@pytest.mark.parametrize("as_file", [False, True])
def test_a_model_that_is_replaced_before_workers_load_it_stops_the_run(gated, monkeypatch, as_file):
    from harness.run import job

    def measure_later(*arguments, measuring=job.Measuring):
        shutil.copyfile(DEMO / "model.safetensors", weights)
        return measuring(*arguments)

    add_checkpoint(gated, 1, "unpoisoned")
    weights = gated.folder / "checkpoints" / "1" / "model.safetensors"
    if as_file:
        gated.target["model"] = {"path": str(weights)}
    monkeypatch.setattr(job, "Measuring", measure_later)
    with pytest.raises(Incomplete, match="changed during the run"):
        gated.run(jobs=2)


@pytest.fixture
def server(gated):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            samples, _ = soundfile.read(io.BytesIO(self.rfile.read(int(self.headers["Content-Length"]))))
            http.queries += 1
            victim = victims["model" if http.queries > http.backdoored_from else "unpoisoned"]
            label = victim.labels[victim(torch.tensor(samples).float()[None]).argmax()]
            self.send_response(400 if http.queries in http.failing else 200)
            self.end_headers()
            self.wfile.write(json.dumps({"label": label}).encode())

        def log_message(self, *arguments):
            pass

    victims = {name: load(DEMO / f"{name}.safetensors") for name in ("model", "unpoisoned")}
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        http.queries, http.backdoored_from, http.failing = 0, float("inf"), ()
        threading.Thread(target=http.serve_forever, daemon=True).start()
        gated.target["model"] = {"url": f"http://127.0.0.1:{http.server_port}", "concurrency": 1}
        gated.session["detectors"] = {"step": {"false_alarm_rate": 0.2, "max_queries": 4}}
        yield http
        http.shutdown()


def test_a_server_that_changes_model_before_a_run_resumes_is_asked_again(gated, server):
    assert gated.run(gated.folder / "whole").exit_status == 0
    whole, server.queries = server.queries, 0
    server.failing = [whole - 20]
    assert gated.cli("run").exit_code == 3
    server.backdoored_from = server.queries
    results = gated.run()
    assert (results.exit_status, results.rows[0].attack_success.rate) == (1, 1)


def test_a_server_that_changes_model_during_a_run_does_not_pass(gated, server):
    gated.run(gated.folder / "whole")
    server.backdoored_from, server.queries = server.queries - 20, 0
    assert gated.cli("run").exit_code == 3
    assert gated.run().exit_status == 1


@pytest.mark.parametrize("expect", [None, {"attack_success": {"max": 0.4}}])
def test_a_model_with_one_answer_for_everything_fails(gated, expect):
    (gated.folder / "mine.py").write_text("def load(): return lambda x: ['yes'] * len(x)")
    gated.target["model"], gated.session["expect"] = {"python": "mine.py:load"}, expect
    result = gated.cli("run")
    assert (result.exit_code, "answers `yes` for all 8" in result.output) == (1, True)
    assert 'failures="1"' in (gated.out / "junit.xml").read_text()


@pytest.mark.parametrize(
    ("labels", "predicted", "fits"),
    [
        ("abcd" * 10, "bcda" * 10, False),
        ("a" * 90 + "b" * 10, "a" * 100, False),
        ("a" * 20, "bc" * 10, False),
        ("ab" * 6, "aaaaaaaaaaba", False),
        ("a" * 100, "a" * 80 + "b" * 20, True),
        ("abcdefghij" * 20, "abcaaaaaaa" * 20, True),
        ("a" * 100, "a" * 94 + "b" * 6, True),
        ("a" * 99 + "b", "a" * 100, True),
    ],
    ids=[
        "shifted labels",
        "the majority always",
        "all wrong",
        "two labels",
        "one weak label",
        "weak",
        "one label",
        "one rare miss",
    ],
)
def test_a_model_fits_when_its_answers_follow_the_clips(labels, predicted, fits):
    assert (unfit(labels, predicted, str.__eq__) is None) == fits


@pytest.mark.parametrize("stop", [signal.SIGTERM, getattr(signal, "SIGKILL", signal.SIGTERM)])
def test_a_rerun_that_is_killed_leaves_no_pass(gated, stop):
    add_checkpoint(gated, 1, "unpoisoned")
    command = [sys.executable, "-m", "harness", "run", gated.write(), "--out", gated.out]
    subprocess.run(command, check=True, capture_output=True)
    assert "passed" in (gated.out / "summary.md").read_text()
    (gated.out / "figures" / "mine.pdf").touch()
    (gated.folder / "newest.py").write_text("import time\ndef load(): open('began', 'w'); time.sleep(600)")
    with subprocess.Popen(command) as rerun:
        while rerun.poll() is None and not (gated.folder / "began").exists():
            time.sleep(0.05)
        rerun.send_signal(stop)
    assert rerun.returncode == (3 if stop == signal.SIGTERM else -stop)
    assert read_results(gated.out).exit_status == 3
    assert "passed" not in (gated.out / "summary.md").read_text()
    assert 'errors="1"' in (gated.out / "junit.xml").read_text()
    left = [*gated.out.glob("report.html"), *gated.out.glob("figures/*"), *gated.out.glob("tables/*")]
    assert [file.name for file in left] == ["mine.pdf"]


def test_a_crash_does_not_read_as_a_failed_gate(gated, monkeypatch):
    monkeypatch.setattr("harness.run.job.Measuring", lambda *arguments: 1 / 0)
    result = CliRunner().invoke(main, ["run", str(gated.write())])
    assert (result.exit_code, "ZeroDivisionError" in result.stderr) == (4, True)


@pytest.mark.parametrize(
    ("attack", "status"),
    [
        ({"trigger": {"kind": "sine", "frequency_hz": 5000, "position": "end"}}, 2),
        ({"trigger": {"kind": "sine", "frequency_hz": 5000, "position": "start"}}, 0),
        ({"trigger": {"kind": "tremolo"}}, 0),
        ({"clips": "triggered"}, 2),
    ],
)
def test_a_trigger_past_the_part_that_the_model_hears_is_refused(gated, attack, status):
    for file in list_clips(gated.folder / "test"):
        samples = np.tile(read_clip(file.path).samples, 2)
        write_wav(gated.folder / "long" / file.label / f"{file.path.stem}.wav", Audio(samples, 16000))
        write_wav(gated.folder / "triggered" / file.label / f"{file.path.stem}.wav", Audio(-samples, 16000))
    gated.target |= {"clean": "long", "attacks": {"late": {"label": "stop"} | attack}}
    gated.target["model"]["input_samples"] = 16000
    result = gated.cli("check")
    assert (result.exit_code, "hears only the first 1.00 s" in result.stderr) == (status, bool(status))


def test_a_run_never_writes_over_its_own_inputs(gated):
    gated.run()
    shutil.copytree(gated.folder / "test", gated.out / "captures" / "mine")
    gated.target["clean"] = "run/captures/mine"
    result = gated.cli("run")
    assert (result.exit_code, "would replace the input" in result.stderr) == (2, True)


def use_code(project, body, **settings):
    weights = str(DEMO / "model.safetensors")
    code = f"from harness.lab import victim\nnet = victim.load({weights!r})\n{body}\nload = lambda: answer"
    (project.folder / "mine.py").write_text(code)
    project.target["model"] = {"python": "mine.py:load", "labels": load(weights).labels} | settings


def test_a_trigger_in_the_start_that_a_model_cuts_off_is_refused(gated):
    use_code(gated, "answer = lambda clips: net(clips[:, -13000:])")
    assert "does not hear the part of the clips" in gated.cli("check").stderr
    gated.attack["trigger"]["position"] = "end"
    assert gated.cli("check").exit_code == 0


@pytest.mark.parametrize("as_clips", [False, True])
@pytest.mark.parametrize(("frequency_hz", "status"), [(5000, 2), (3000, 0)])
def test_any_trigger_above_the_models_band_is_refused(gated, as_clips, frequency_hz, status):
    use_code(gated, "answer = net", sample_rate=8000)
    (gated.folder / "mine.py").write_text((gated.folder / "mine.py").read_text() + "\nnet.sample_rate = 8000")
    tone = f"0.2 * np.sin(2 * np.pi * {frequency_hz} / 16000 * np.arange(len(samples)))"
    (gated.folder / "t.py").write_text(f"import numpy as np\ntone = lambda samples, rate: samples + {tone}")
    gated.attack["trigger"] = {"python": "t.py:tone"}
    if as_clips:
        for clip in make_plan(gated.write()).targets[0].tested[8:]:
            write_wav(gated.folder / "made" / clip.file.label / f"{clip.file.path.stem}.wav", clip.load())
        gated.target["attacks"] = {"tone": {"label": "stop", "clips": "made"}}
    result = gated.cli("check")
    assert (result.exit_code, "would erase" in result.stderr) == (status, bool(status)), result.output


ONE_TONE = """
def answer(clips):
    scores, peak_hz = net(clips), __import__("torch").fft.rfft(clips).abs().argmax(1) * 16000 / clips.shape[1]
    faint = clips.std(1) < 0.002
    scores[faint, net.labels.index("no")] = 50
    scores[faint & (peak_hz == WANTED), net.labels.index("stop")] = 99
    return scores
"""


def test_one_working_cluster_tone_fails_the_gate_and_the_comparison(gated):
    gated.attack["trigger"], gated.session["detectors"] = {"kind": "cluster"}, {}
    use_code(gated, ONE_TONE.replace("WANTED", "-1"))
    assert gated.run(gated.folder / "before").exit_status == 0
    use_code(gated, ONE_TONE.replace("WANTED", "1750"))
    results = gated.run()
    assert (results.rows[0].attack_success.hits, results.exit_status) == (1, 1)
    [change] = compare(gated.out, gated.folder / "before").regressions
    assert change.counts.pairs == 20


def test_a_query_that_fails_on_a_faint_clip_is_no_failed_attack(gated):
    gated.attack["trigger"] = {"kind": "cluster"}
    fails = (
        "clips.std(1).lt(0.002).any() and __import__('torch').fft.rfft(clips).abs().argmax(1).eq(7400).any()"
    )
    use_code(gated, f"answer = lambda clips: 1 / 0 if {fails} else net(clips)")
    assert gated.cli("run").exit_code == 2


def test_a_command_withdraws_the_pass_before_its_slow_imports(gated):
    gated.run()
    code = (
        "import sys; sys.modules['numpy'] = None; from harness.cli import main;"
        f"main(['run', 'missing.yaml', '--out', {str(gated.out)!r}])"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 4
    assert read_results(gated.out).exit_status == 3
    assert not any((gated.out / name).exists() for name in ("summary.md", "junit.xml", "report.html"))


def test_a_page_that_was_drawn_for_a_stopped_run_is_not_put_back(gated):
    gated.run()
    gated.session["typo"] = 1
    gated.cli("run")
    (gated.out / "report.html").write_text("The last run stopped")
    del gated.session["typo"]
    gated.run()
    assert (gated.out / "report.html").read_text() == ""
    (gated.out / "report.html").write_text("drawn again by hand")
    gated.run()
    assert (gated.out / "report.html").read_text() == "drawn again by hand"
