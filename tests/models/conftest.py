import io
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import soundfile
import torch

from harness.io.yaml import load_yaml
from harness.models import ModelSpec, open_model


@pytest.fixture
def write_spec(tmp_path):
    """Reads a model's keys as a session in the test's folder would."""

    def write(text):
        (tmp_path / "model.yaml").write_text(text)
        return load_yaml(tmp_path / "model.yaml", ModelSpec)

    return write


@pytest.fixture
def clips():
    return 0.1 * torch.randn(7, 1600, generator=torch.Generator().manual_seed(0))


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.body = self.rfile.read(int(self.headers["Content-Length"]))
        self.arrived_s = time.monotonic()
        with self.server.lock:
            self.server.requests.append(self)
            number = len(self.server.requests)
        self.server.handler = self
        status, headers, reply = self.server.trouble(number) or (200, {}, {"label": self.label()})
        self.status = status
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply if isinstance(reply, bytes) else json.dumps(reply).encode())

    def label(self):
        samples, _ = soundfile.read(io.BytesIO(self.body[self.body.index(b"RIFF") :]))
        return self.server.model(samples)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    """`model(samples)` gives the label, unless `trouble(number)` gives a status, headers and body."""
    monkeypatch.setenv("TOKEN", "a-token-for-tests")
    monkeypatch.setattr("harness.models.remote.endpoint.FIRST_BACKOFF_S", 0.001)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.lock, server.trouble = [], threading.Lock(), lambda number: None
        server.model = lambda samples: "yes" if samples[:800].sum() > 0 else "no"
        server.url = f"http://127.0.0.1:{server.server_port}/v1?key=${{TOKEN}}"
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def connect(server, write_spec, tmp_path):
    def open_url(keys=""):
        text = f"{{url: '{server.url}', headers: {{Authorization: 'Bearer ${{TOKEN}}'}}, {keys}}}"
        return open_model(write_spec(text), tmp_path / "journal")

    return open_url
