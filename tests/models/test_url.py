"""A model behind a real HTTP server on loopback."""

import gzip
import io
import logging
import shutil
import socket
import threading
import time
import traceback
import tracemalloc
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from pathlib import Path
from random import Random

import pytest
import soundfile
import torch
import yaml
from click.testing import CliRunner

from harness.cli import main
from harness.errors import HarnessError, Incomplete, InputError
from harness.io.audio import Audio
from harness.models import open_model
from harness.models.remote.journal import Journal

SECRET = "sk-5ecret-t0ken-42"
LABELS = "labels: [yes, no]"
pytestmark = pytest.mark.usefixtures("token")
DEMO = Path(__file__).parents[2] / "sessions" / "demo" / "clips"


@pytest.fixture
def token(server, monkeypatch):
    monkeypatch.setenv("TOKEN", SECRET)


def labels_of(clips):
    return ["yes" if clip[:800].sum() > 0 else "no" for clip in clips]


def test_answers_come_in_order_and_each_is_asked_once(server, connect, clips):
    model = connect(LABELS)
    assert model(clips.repeat(2, 1)) == labels_of(clips) * 2
    assert model(clips) == labels_of(clips)
    assert len(server.requests) == len(clips)
    assert server.requests[0].headers["Authorization"] == f"Bearer {SECRET}"
    assert server.requests[0].path == f"/v1?key={SECRET}"


def test_a_form_upload_carries_float_samples_above_full_scale(server, connect):
    connect("upload_field: sound, float_wav: true")(torch.full((1, 1600), 1.5))
    [request] = server.requests
    assert b'name="sound"' in request.body
    assert soundfile.read(io.BytesIO(request.body[request.body.index(b"RIFF") :]))[0][0] == 1.5


@pytest.mark.parametrize(
    ("reply", "keys", "label"),
    [
        ({"results": [{"name": "010"}]}, "label_path: results.0.name", "010"),
        ("stop", "", "stop"),
        ({"label": 1}, "labels: [a, b]", "b"),
        ({"label": 7}, "", "7"),
        ({"match": True}, "label_path: match, labels: [reject, accept]", "accept"),
        ({"scores": [0.1, 0.9]}, "label_path: scores, labels: [a, b]", "b"),
        ({"score": 0.7}, "label_path: score, verify: {threshold: 0.5}", "accept"),
        ({"text": ""}, "label_path: text, transcribe: {}", ""),
    ],
)
def test_the_label_is_found_in_the_reply(reply, keys, label, server, connect, clips):
    server.trouble = lambda number: (200, {}, reply)
    assert connect(keys)(clips[:1]) == [label]


@pytest.mark.parametrize(
    "trouble",
    [
        (500, {}, {"label": "yes"}),
        (401, {}, {"error": f"bad key {SECRET}"}),
        (307, {"Location": f"/moved?key={SECRET}"}, b""),
        (429, {"Retry-After": "86400"}, b""),
        (200, {}, b"<html>Sign in</html>"),
        (200, {}, b'{"label": NaN}'),
        (200, {}, {"label": None}),
        (200, {}, {"label": "overloaded"}),
        (200, {}, {"label": f"bad key {SECRET}"}),
        (200, {}, {SECRET: "unknown"}),
    ],
)
def test_a_failure_is_no_label_tells_no_secret_and_resumes(trouble, server, connect, clips, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    server.trouble = lambda number: trouble if number > 3 else None
    with pytest.raises(Incomplete) as failure:
        connect("retries: 1, concurrency: 1, labels: [yes, no]")(clips)
    told = (
        "".join(traceback.format_exception(failure.value)) + caplog.text + (tmp_path / "journal").read_text()
    )
    assert SECRET not in told
    assert {request.path for request in server.requests} == {f"/v1?key={SECRET}"}
    server.trouble, server.requests = lambda number: None, []
    assert len(Journal(tmp_path / "journal").answers) == 3
    assert connect()(clips) == labels_of(clips)


def test_answers_in_flight_at_a_failure_are_kept(server, connect, clips, tmp_path):
    together = threading.Barrier(4, timeout=30)

    def trouble(number):
        together.wait()
        return (403, {}, b"") if number == 1 else time.sleep(0.1)

    server.trouble = trouble
    with pytest.raises(Incomplete, match="403 Forbidden"):
        connect(f"concurrency: 4, {LABELS}")(clips[:4])
    assert len(Journal(tmp_path / "journal").answers) == 3


def test_a_journal_that_a_kill_cut_short_loses_one_answer(connect, clips, tmp_path):
    journal = tmp_path / "journal"
    connect()(clips)
    journal.write_bytes(journal.read_bytes()[:-4])
    assert len(Journal(journal).answers) == len(clips) - 1
    assert connect()(clips) == labels_of(clips)
    assert len(Journal(journal).answers) == len(clips)


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_honoured(as_date, server, connect, clips):
    def trouble(number):
        date = format_datetime(datetime.now(UTC) + timedelta(seconds=2), usegmt=True)
        return (429, {"Retry-After": date if as_date else "1"}, b"") if number == 1 else None

    server.trouble = trouble
    assert connect()(clips[:1]) == labels_of(clips[:1])
    assert server.requests[1].arrived_s - server.requests[0].arrived_s >= 1


def test_max_rate_spaces_the_requests_of_all_threads(server, connect, clips):
    model, start_s = connect(f"max_rate: 20, concurrency: 7, {LABELS}"), time.monotonic()
    model(clips)
    assert server.requests[-1].arrived_s - start_s >= 6 / 20


def test_max_queries_counts_retries_and_every_opening(server, connect, clips):
    server.trouble = lambda number: (503, {}, b"") if number == 2 else None
    model = connect(f"max_queries: 5, {LABELS}")
    for opened in (model, open_model(model.spec)):
        with pytest.raises(Incomplete, match="max_queries"):
            opened(clips)
    assert len(server.requests) == 5


def test_a_refused_connection_is_a_stop(write_spec, clips):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        model = open_model(write_spec(f"{{url: 'http://127.0.0.1:{unused.getsockname()[1]}', retries: 0}}"))
        with pytest.raises(Incomplete, match="nothing listens there"):
            model(clips[:1])


def test_a_silent_server_times_out(server, connect, clips):
    release = threading.Event()
    server.trouble = lambda number: release.wait(30) and None
    with pytest.raises(Incomplete, match=r"2 times in a row \(TimeoutError\)"):
        connect("timeout_s: 0.2, retries: 1")(clips[:1])
    release.set()


@pytest.mark.parametrize("drip", [b"HTTP/1.1 102 Processing\r\n\r\n", b"H"], ids=["102", "bytes"])
def test_the_timeout_is_a_deadline_for_a_server_that_keeps_talking(drip, server, connect, clips):
    def trouble(number):
        for _ in range(1000):
            server.handler.wfile.write(drip)
            time.sleep(0.02)

    server.trouble, start_s = trouble, time.monotonic()
    with pytest.raises(Incomplete, match="TimeoutError"):
        connect("timeout_s: 0.2, retries: 0")(clips[:1])
    assert time.monotonic() - start_s < 10


def test_a_gzipped_reply_is_unpacked_once_and_within_the_limit(server, connect, clips):
    model, bomb = connect(), gzip.compress(bytes(50_000_000), 1)
    server.trouble = lambda number: (200, {"Content-Encoding": "gzip"}, gzip.compress(b'"go"'))
    assert model(clips[:1]) == ["go"]
    tracemalloc.start()
    for layers, body, message in [("gzip", bomb, "is over"), ("gzip, gzip", gzip.compress(bomb), "not JSON")]:
        server.trouble = lambda number, reply=(200, {"Content-Encoding": layers}, body): reply
        with pytest.raises(Incomplete, match=message):
            model(clips[1:2])
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 10_000_000


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "LOCALHOST", "127.1"])
def test_no_proxy_sees_a_query_to_this_machine(host, server, connect, clips, monkeypatch):
    # The server stands in for the proxy too. A request to a proxy names the whole URL as its path.
    for name in ("http_proxy", "HTTP_PROXY", "all_proxy"):
        monkeypatch.setenv(name, f"http://127.0.0.1:{server.server_port}")
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    server.url = server.url.replace("127.0.0.1", host)
    connect()(clips[:1])
    assert server.requests[0].path.startswith("/v1")


@pytest.mark.parametrize(
    "login", ["me:hush/hush", "me:hush?hush", "me:hush#hush", "me:12/hush", "me:hush/", "hush/hush"]
)
def test_a_password_that_ends_the_host_early_is_refused_and_not_shown(login, write_spec, monkeypatch):
    monkeypatch.setenv("LOGIN", login)
    for typed in (login, "${LOGIN}"):
        with pytest.raises(InputError, match="password") as failure:
            open_model(write_spec(f"url: 'http://{typed}@127.0.0.1/v1'"))
        assert "hush" not in "".join(traceback.format_exception(failure.value))


def test_an_encoded_password_and_a_path_with_an_at_sign_work(server, write_spec, clips):
    address = f"127.0.0.1:{server.server_port}/v1"
    model = open_model(write_spec(f"url: 'http://me:a%2Fb@{address}'"))
    model(clips[:1])
    assert (model.spec.name, server.requests[0].headers["Authorization"]) == (
        f"http://{address}",
        "Basic bWU6YS9i",
    )
    assert write_spec("url: http://localhost/run/@owner/net").name == "http://localhost/run/@owner/net"


def test_a_model_that_wavers_is_noticed_and_not_remembered(server, connect, clips):
    audio = Audio(clips[0].numpy(), 16_000)
    server.trouble = lambda number: (200, {}, {"label": "ab"[number % 2]})
    with pytest.raises(InputError, match="repeatable"):
        connect().try_out([audio])
    server.trouble = lambda number: None
    assert connect("sample_rate: 16000").try_out([audio]).notes == []


def test_noise_that_one_clip_hides_is_found_with_few_queries(server, connect, clips):
    audio, random = [Audio(clips[0].numpy(), 16_000)], Random(0)
    server.model = lambda samples: "loud" if samples.std() > 0.02 + random.gauss(0, 1e-7) else "soft"
    assert connect().try_out(audio).answer == "loud"
    assert len(server.requests) <= 40
    server.model = lambda samples: "loud" if samples.std() > 0.02 + random.gauss(0, 0.005) else "soft"
    with pytest.raises(InputError, match="repeatable"):
        connect().try_out(audio)


def test_a_wrong_label_path_lists_the_keys(connect, clips):
    with pytest.raises(InputError, match=r"no `word` \(it has: label\)"):
        connect("label_path: word").try_out([Audio(clips[0].numpy(), 16_000)])


@pytest.mark.parametrize("token", ["", f"{SECRET}\nX: y"])
def test_a_missing_or_malformed_secret_sends_nothing(token, server, connect, monkeypatch):
    monkeypatch.setenv("TOKEN", token)
    with pytest.raises(HarnessError) as failure:
        connect()
    assert failure.value.exit_status == 2
    assert SECRET not in str(failure.value)
    assert not server.requests


def test_typed_secrets_stay_out_of_the_settings(write_spec):
    spec = write_spec(
        f"{{url: 'https://me:{SECRET}@example.org/v1?key={SECRET}', headers: {{Key: {SECRET}}}}}"
    )
    assert spec.settings() == {"url": "https://example.org/v1", "headers": ["Key"]}
    assert SECRET not in repr(spec)


@pytest.fixture
def command(server, tmp_path):
    target = {
        "model": {"url": server.url, "headers": {"Authorization": "Bearer ${TOKEN}"}, "retries": 0},
        "reference": {"clips": str(DEMO / "reference"), "count": 12},
        "clean": {"clips": str(DEMO / "test"), "count": 2},
    }
    session = {
        "targets": {"api": target},
        "detectors": {"scale": {"method": "scale-up", "false_alarm_rate": 0.2}},
        "expect": {"false_alarm": {"max": 1}},
    }
    (tmp_path / "session.yaml").write_text(yaml.safe_dump(session))
    return ["run", str(tmp_path / "session.yaml"), "--out", str(tmp_path / "run")]


def test_a_run_exits_3_resumes_and_stores_no_secret(server, command, tmp_path):
    server.trouble = lambda number: (503, {}, b"") if number == 60 else None
    for status in (3, 0):
        result = CliRunner().invoke(main, command, catch_exceptions=False)
        assert result.exit_code == status, result.output
        stored = b"".join(file.read_bytes() for file in (tmp_path / "run").rglob("*") if file.is_file())
        assert SECRET.encode() not in stored + result.output.encode()


def test_last_nights_pass_says_nothing_of_tonights_model(server, command, tmp_path):
    def status(*arguments):
        return CliRunner().invoke(main, arguments, catch_exceptions=False).exit_code

    run = tmp_path / "run"
    assert status(*command) == 0
    baseline = shutil.copytree(run, tmp_path / "baseline")
    assert status("report", str(run), "--against", str(baseline)) == 0

    server.trouble = lambda number: (503, {}, b"")
    assert status(*command) == 3
    assert 'errors="1"' in (run / "junit.xml").read_text()
    assert not (run / "comparison.xml").exists() and not (run / "report.html").exists()
    assert status("report", str(run), "--against", str(baseline)) == 3

    server.trouble = lambda number: (200, {}, {"label": ["yes", "no"][number % 2]})
    assert status(*command) == 2


def test_a_bad_reply_after_the_trial_is_a_stop_and_no_mistake(server, connect, clips):
    server.trouble = lambda number: (200, {}, b"<html>Back soon</html>")
    with pytest.raises(Incomplete, match="not JSON"):
        connect()(clips)
