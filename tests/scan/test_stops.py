"""A scan that did not measure to the end never passes, and resumes without mixing two models."""

import io
import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import soundfile

from harness.lab.victim import Victim
from harness.scan.records import read_scan

DEMO = Path(__file__).parents[2] / "sessions" / "demo"


@pytest.fixture
def passed(project):
    """A project whose folder holds a scan that passed."""
    project.plant("")
    assert project.scan().exit_code == 0
    return project


@pytest.fixture
def server(project, toy, monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            samples, _ = soundfile.read(io.BytesIO(self.rfile.read(int(self.headers["Content-Length"]))))
            server.requests += 1
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"label": server.model(samples)}).encode())

        def log_message(self, *_):
            pass

    monkeypatch.setenv("TOKEN", "a-token-for-tests")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.model = 0, lambda samples: toy["label_of"](samples, "yes")
        project.target["model"] = {
            "url": f"http://127.0.0.1:{server.server_port}/?key=${{TOKEN}}",
            "labels": ["no", "up", "yes"],
            "concurrency": 1,
        }
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_a_killed_rerun_leaves_no_verdict(passed):
    (passed.folder / "model.py").write_text("import os\nos._exit(9)")
    assert subprocess.run([sys.executable, "-m", "harness", *passed.arguments()], check=False).returncode == 9
    passed.assert_no_verdict()


def test_the_verdict_is_gone_before_the_slow_imports(passed):
    script = "import sys; sys.modules['numpy'] = None; from harness.cli import main; main()"
    assert subprocess.run([sys.executable, "-c", script, *passed.arguments()], check=False).returncode == 4
    assert read_scan(passed.out).exit_status == 3
    assert {file.name for file in passed.out.iterdir()} <= {"scan.json", ".lock"}


def test_a_python_model_is_asked_afresh(passed):
    passed.plant("up")
    assert passed.scan().exit_code == 1


def test_bad_input_leaves_no_verdict(passed):
    def refused(message, *options, **settings):
        result = passed.scan(*options, **settings)
        assert result.exit_code == 2 and message in result.output
        passed.assert_no_verdict()

    refused("at least 1,000", queries=200)
    refused("holds no audio", "--sounds", passed.out)
    passed.target["clean"] = {"clips": "clips", "count": 24}
    refused("too few to search on some and confirm on others")
    (passed.folder / "model.py").write_text("load = lambda settings: lambda clips: ['no'] * len(clips)")
    refused("answers `no` for all")
    passed.target["clean"] = "same"
    (passed.folder / "same").mkdir()
    (passed.folder / "clips").rename(passed.folder / "same" / "no")
    refused("answered `no` to every query")
    passed.session["typo"] = 1
    refused("unknown key")


def test_no_output_replaces_an_input_or_another_commands_files(passed):
    found = (passed.out / "found.yaml").read_text()
    passed.arguments = lambda: ["scan", str(passed.out / "found.yaml"), "--out", str(passed.out)]
    assert "would replace the input" in passed.scan().output
    assert (passed.out / "found.yaml").read_text() == found and passed.junit["errors"] == 1
    (passed.out / "scan.json").unlink()
    assert "is not a scan's folder" in passed.scan().output


def test_a_model_file_resumes_and_gives_the_same_result_on_any_workers(project, monkeypatch):
    from distributed import LocalCluster

    project.target |= {
        "model": {"path": str(DEMO / "model.safetensors")},
        "clean": str(DEMO / "clips" / "test"),
    }
    asked, forward, stop_at = [], Victim.forward, [600]

    def counting(self, clips):
        if sum(asked) > stop_at[0]:
            raise KeyboardInterrupt
        asked.append(len(clips))
        return forward(self, clips)

    monkeypatch.setattr(Victim, "forward", counting)
    assert project.scan().exit_code == 3
    project.assert_no_verdict()
    stop_at[0] = 10_000
    asked.clear()
    assert project.scan().exit_code in (0, 1)
    resumed = project.result
    assert sum(asked) < resumed["queries"] - 300
    asked.clear()
    project.scan("--fresh")
    assert resumed == project.result and resumed["queries"] <= sum(asked) <= 1000
    asked.clear()
    project.scan("--fresh", "--jobs", 2)
    assert resumed == project.result and not asked
    with LocalCluster(
        n_workers=1,
        threads_per_worker=1,
        processes=False,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address=None,
    ) as cluster:
        project.scan("--fresh", "--scheduler", cluster.scheduler_address)
    assert resumed == project.result


def test_a_server_out_of_queries_resumes_and_its_secret_stays_a_template(project, server, toy):
    project.target["model"]["max_queries"] = 650
    assert project.scan().exit_code == 3
    project.assert_no_verdict()
    assert project.scan().exit_code == 1 and server.requests < 1150
    assert "key=${TOKEN}" in (project.out / "found.yaml").read_text()
    assert not any(b"a-token-for" in file.read_bytes() for file in project.out.rglob("*") if file.is_file())
    assert not list(project.out.rglob("journal*"))


def test_a_server_that_changes_its_model_midway_gives_no_verdict(project, server, toy):
    server.model = lambda samples: toy["label_of"](samples, "yes" if server.requests < 500 else "")
    result = project.scan()
    assert result.exit_code == 3 and "changed" in result.output
    project.assert_no_verdict()
