"""The server over real HTTPS on loopback, with a script in the place of the page."""

import socket
import ssl
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from unittest.mock import patch

import httpx
import numpy as np
import pytest
from cryptography import x509
from cryptography.x509.oid import ExtendedKeyUsageOID

from harness.errors import Incomplete, InputError
from harness.io.audio import read_audio
from harness.rig.browser.address import choose_address
from harness.rig.browser.certificate import generated_context
from harness.rig.browser.phone import Cue, Phone
from harness.rig.browser.phones import Phones
from harness.rig.browser.server import serve
from harness.rig.specs import BrowserSettings
from tests.rig.conftest import become_user

LOOPBACK = {"host": "127.0.0.1", "port": 0}
SAMPLES = np.linspace(-0.5, 0.5, 3000, dtype="<f4")


def connect(url):
    return httpx.Client(base_url=url, verify=False, trust_env=False, timeout=30)


def stored(tmp_path):
    return sorted(path.name for path in (tmp_path / "pixel").glob("*"))


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture
def phone(tmp_path):
    return Phone("pixel", tmp_path / "pixel")


@pytest.fixture
def client(phone, tmp_path):
    phones = [Phone("other", tmp_path / "other"), phone]
    with (
        serve(phones, BrowserSettings(**LOOPBACK, max_upload_mb=0.5)) as site,
        connect(f"{site.origin}/{phone.token}/") as client,
    ):
        yield client
    phone.end_cue()


def send(client, cue, start, end, part="a", **more):
    query = {"sample_rate": 8000, "cue": cue.id, "part": part, "offset": start} | more
    return client.post("report", params=query, content=SAMPLES[start:end].tobytes())


def test_samples_that_are_repeated_or_early_are_stored_once_and_in_order(client, phone):
    phone.cue = cue = Cue(phone.folder, "take")
    spans = [(0, 1000), (0, 1000), (2000, 3000), (500, 2000), (2000, 3000)]
    assert [send(client, cue, *span).json()["stored"] for span in spans] == [1000, 1000, 1000, 2000, 3000]
    (path,) = phone.end_cue()
    assert np.allclose(read_audio(path).samples, SAMPLES, atol=1e-6)


def test_a_reloaded_page_gets_a_new_file_and_a_late_one_gets_none(client, phone):
    phone.cue = cue = Cue(phone.folder, "take")
    send(client, cue, 0, 1000)
    send(client, cue, 0, 500, part="b")
    paths = phone.end_cue()
    assert send(client, cue, 1000, 2000).json().items() >= {"stored": None, "cue": None}.items()
    assert {path.name: len(read_audio(path).samples) for path in paths} == {
        "take.wav": 1000,
        "take-2.wav": 500,
    }


def test_bad_reports_store_nothing(client, phone, tmp_path):
    phone.cue = cue = Cue(phone.folder, "take")
    query = {"sample_rate": 8000, "cue": cue.id, "part": "a"}
    assert send(client, cue, 0, 10, sample_rate=1).status_code == 400
    assert send(client, cue, 0, 10, part="../x").status_code == 400
    assert client.post("report", params=query, content=b"abc").status_code == 400
    assert client.post("report", params=query, content=bytes(2**20 - 4)).status_code == 400  # 33 s at once
    assert client.post("report", params=query, content=bytes(2**20 + 4)).status_code == 413
    assert client.post("settings", content=b"[]").status_code == 400
    assert stored(tmp_path) == []


@pytest.mark.parametrize("token", ["wrong", "é", ""])
def test_a_wrong_token_gets_nothing(client, make_sound, tmp_path, token):
    url = client.base_url.copy_with(path=f"/{token}/")
    assert client.get(url).status_code == 403
    for route in ("report", "upload", "settings", "app"):
        assert client.post(url.join(route), content=make_sound(0.1).read_bytes()).status_code == 403
    assert stored(tmp_path) == []


def test_only_the_page_is_served(client, make_sound):
    name = client.post("upload", content=make_sound(1).read_bytes()).json()["stored"]
    assert client.get("about").json()["name"] == "pixel"
    assert client.get("").headers["Referrer-Policy"] == "no-referrer"
    for path in (name, "..%2Fserver.py", "page/index.html"):
        assert client.get(path).status_code in (403, 404)


def test_an_upload_is_kept_whole_once_and_in_its_own_folder(client, make_sound, tmp_path):
    memo = make_sound(1).read_bytes()
    for _ in range(2):
        name = client.post("upload", params={"name": "..\\../.Mémo 1.WAV"}, content=memo).json()["stored"]
    assert stored(tmp_path) == [name]
    assert name.startswith("upload-M-mo-1-")
    assert (tmp_path / "pixel" / name).read_bytes() == memo


def test_an_oversized_or_unreadable_upload_leaves_nothing(client, make_sound, tmp_path):
    large = make_sound(3).read_bytes()
    response = client.post("upload", content=large)
    assert (response.status_code, "limit of 0.5 MB" in response.text) == (413, True)
    assert client.post("upload", content=iter([large])).status_code == 413  # with no stated length
    assert client.post("upload", content=b"a shopping list").status_code == 415
    assert stored(tmp_path) == []


def test_a_memo_that_was_not_finished_is_refused_with_the_cause(client):
    response = client.post("upload", content=b"\0\0\0\x10ftypM4A \0\0\0\0\0\0\0\0mdat" + bytes(999))
    assert (response.status_code, response.text[:15]) == (415, "It has no index")


def test_only_one_phone_can_send_files_through_a_link(client, phone, make_sound, tmp_path):
    first, second = (make_sound(1, name=name).read_bytes() for name in ("a.wav", "bb.wav"))

    def overtaken():
        yield second[:1000]
        until(lambda: phone.uploading)
        assert client.post("upload", params={"device": "a"}, content=first).is_success
        yield second[1000:]

    assert client.post("upload", params={"device": "c"}, content=b"no sound").status_code == 415
    for content in (overtaken(), second):
        assert "Another phone" in client.post("upload", params={"device": "b"}, content=content).text
    assert [path.read_bytes() for path in (tmp_path / "pixel").iterdir()] == [first]


def test_a_dropped_upload_leaves_nothing(client, phone, make_sound, tmp_path):
    def half():
        yield make_sound(1).read_bytes()
        until(lambda: phone.uploading)
        raise ConnectionAbortedError

    with pytest.raises((ConnectionAbortedError, httpx.TransportError)):
        client.post("upload", content=half())
    until(lambda: not phone.uploading)
    assert stored(tmp_path) == []
    assert client.get("about").is_success


def test_the_generated_certificate_meets_apples_rules(client):
    certificate = x509.load_pem_x509_certificate(
        ssl.get_server_certificate(("127.0.0.1", client.base_url.port)).encode()
    )
    extension = certificate.extensions.get_extension_for_class
    assert [str(name.value) for name in extension(x509.SubjectAlternativeName).value] == ["127.0.0.1"]
    assert ExtendedKeyUsageOID.SERVER_AUTH in extension(x509.ExtendedKeyUsage).value
    assert (certificate.not_valid_after_utc - certificate.not_valid_before_utc).days <= 825


def test_your_own_certificate_is_used(phone, tmp_path):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    options = "-x509 -newkey rsa:2048 -nodes -subj /CN=mine -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", "req", *options.split(), "-out", certificate, "-keyout", key], check=True)
    with serve([phone], BrowserSettings(**LOOPBACK, certificate=certificate, key=key)) as site:
        trusting = ssl.create_default_context(cafile=certificate)
        assert httpx.get(f"{site.origin}/{phone.token}/", verify=trusting, trust_env=False).is_success
    swapped = BrowserSettings(**LOOPBACK, certificate=key, key=certificate)
    with pytest.raises(InputError, match="not a PEM certificate"), serve([phone], swapped):
        pass


def test_a_busy_port_is_named(client, phone):
    settings = BrowserSettings(host="127.0.0.1", port=client.base_url.port)
    with pytest.raises(InputError, match=f"port {settings.port}"), serve([phone], settings):
        pass


def report(client, page, device, state="live", **more):
    return client.post("report", params={"page": page, "device": device, "state": state} | more)


def test_a_page_that_left_without_a_word_makes_way_for_its_own_phone_only(client, phone, monkeypatch):
    phone.cue = Cue(phone.folder, "take")
    assert report(client, "a1", "a").json()["granted"]
    assert not report(client, "a2", "a", "asking").json()["granted"]
    monkeypatch.setattr("harness.rig.browser.link.OFFLINE_S", 0)
    assert "Another phone" in report(client, "b1", "b", "asking").text
    assert "Another phone" in client.post("upload", params={"device": "b"}, content=b"").text
    assert "Another phone" in client.post("app", params={"device": "b"}).text
    assert report(client, "a2", "a", "asking").json()["granted"]


def test_a_gap_in_the_reports_is_not_taken_for_a_muted_microphone(client, phone):
    def is_muted():
        return phone.reading(300, had_sound=lambda silent_s: silent_s > 1.2).lost

    report(client, "a1", "a", peak=0.1)
    until(lambda: phone.link.holder.offline_s > 1.3)
    assert not is_muted()
    report(client, "a1", "a", peak=0)
    assert not is_muted()
    until(lambda: report(client, "a1", "a", peak=0) and is_muted())


def test_a_wrong_phone_may_make_way_until_a_take_is_played(client, phone):
    phone.cue = Cue(phone.folder, "check", is_check=True)
    assert report(client, "a1", "a", number=1).json()["granted"]
    report(client, "a1", "a", "closed", number=3)
    report(client, "a1", "a", number=2)  # overtaken by the goodbye
    assert report(client, "b1", "b", "asking").json()["granted"]


def test_one_phone_on_two_links_and_a_new_phone_after_a_restart_are_named(tmp_path, capsys):
    def join(phones, name, device):
        with connect(phones.urls[name]) as client:
            report(client, "1", device)
            client.post("settings", params={"page": "1", "device": device}, content=b"{}")

    (tmp_path / "b").mkdir()
    (tmp_path / "b" / ".0001-take-001.json").write_text('{"device": "b"}')
    phones = Phones(["a", "b"], BrowserSettings(**LOOPBACK), tmp_path)
    with listening(phones):
        join(phones, "a", "a")
        assert "phone?" not in capsys.readouterr().out
        join(phones, "b", "a")
    said = capsys.readouterr().out
    assert "`b` and `a` are open on one phone" in said
    assert "Another browser made the earlier recordings of `b`" in said


@contextmanager
def listening(phones):
    """A script does not wait to be told of the end, as a page does."""
    phones.open()
    try:
        yield
    finally:
        with patch("harness.rig.browser.link.FORGET_S", 0):
            phones.close()


def test_each_phone_that_does_not_join_gets_its_own_cure(tmp_path):
    phones = Phones(["far", "idle", "denied", "ready"], BrowserSettings(**LOOPBACK, wait_s=0.1), tmp_path)
    with listening(phones):
        for name, state in {"idle": "idle", "denied": "asking", "ready": "live"}.items():
            with connect(phones.urls[name]) as client:
                report(client, "1", "a", state)
                if name == "denied":
                    report(client, "1", "a", "denied")
        with pytest.raises(
            Incomplete, match=r"`far`: .*firewall.*\n.*`idle`: .*Start.*\n.*`denied`: .*denied"
        ):
            phones.gather(phones.names)
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", httpx.URL(phones.urls["far"]).port))


def test_an_upload_that_is_under_way_outlasts_the_run(tmp_path, make_sound, capsys):
    phones, memo = Phones(["pixel"], BrowserSettings(**LOOPBACK), tmp_path), make_sound(1).read_bytes()
    phones.open()

    def slowly():
        yield memo[:1000]
        until(lambda: stored(tmp_path))
        closing.append(pool.submit(phones.close))
        until(lambda: "to finish sending" in capsys.readouterr().out)
        yield memo[1000:]

    with ThreadPoolExecutor() as pool, connect(phones.urls["pixel"]) as client:
        closing = []
        name = client.post("upload", content=slowly()).json()["stored"]
        closing[0].result()
    assert (tmp_path / "pixel" / name).read_bytes() == memo


def test_a_link_belongs_to_one_run_and_one_user(tmp_path, monkeypatch):
    def link(run):
        phones = Phones(["pixel"], BrowserSettings(**LOOPBACK), tmp_path / run)
        with listening(phones):
            return httpx.URL(phones.urls["pixel"])

    first = link("run")
    assert link("run") == first
    assert link("other").path != first.path
    with socket.create_server(("127.0.0.1", first.port)):
        assert link("run").port != first.port
    become_user(monkeypatch, tmp_path / "someone who was sent the run")
    assert link("run").path != first.path


def test_a_certificate_is_kept_until_it_nears_its_end(monkeypatch):
    first = generated_context("127.0.0.1")[1]
    assert generated_context("127.0.0.1")[1] == first != generated_context("127.0.0.2")[1]
    monkeypatch.setattr("harness.rig.browser.certificate.RENEW_DAYS", 1000)
    assert generated_context("127.0.0.1")[1] != first


@pytest.mark.parametrize(
    ("interfaces", "chosen"),
    [
        ({"127.0.0.1": "lo", "172.17.0.1": "docker0", "10.0.0.7": "eth0"}, "10.0.0.7"),
        ({"192.168.56.1": "Ethernet 2", "10.1.2.3": "Wi-Fi"}, "10.1.2.3"),
        ({"203.0.113.9": "eth0", "172.20.10.2": "en5", "10.8.0.2": "tun0"}, "172.20.10.2"),
    ],
)
def test_the_default_address_is_the_private_one_that_a_phone_can_reach(interfaces, chosen):
    assert choose_address(interfaces) == chosen


def test_there_is_no_default_address_outside_a_private_network():
    with pytest.raises(InputError, match="no private network"):
        choose_address({"127.0.0.1": "lo", "203.0.113.9": "eth0", "169.254.3.4": "eth1"})
