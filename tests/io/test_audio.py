"""Reading audio files, with every version of PyAV that we support."""

import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
import soundfile

from harness.errors import InputError
from harness.io.audio import Segment, decode, open_container, read_audio
from harness.io.clips import read_clip

TONE = 0.5 * np.sin(2 * np.pi * 440 * np.arange(16000) / 16000)
READERS = [read_audio, read_clip, lambda path: list(decode(path, salvage=True))]
HLS = "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXT-X-MEDIA-SEQUENCE:0\n#EXTINF:1,\n{}\n#EXT-X-ENDLIST\n"
CONCAT = "ffconcat version 1.0\nfile {}\n"


@pytest.mark.parametrize("suffix", ["wav", "flac", "aiff", "caf"])
def test_tags_that_are_not_utf8_do_not_matter(tmp_path, suffix):
    path = tmp_path / f"tagged.{suffix}"
    with soundfile.SoundFile(path, "w", 16000, 1) as file:
        file.title = "cafXX"
        file.write(TONE)
    assert b"cafXX" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"cafXX", b"caf\xe9\xff"))
    np.testing.assert_allclose(read_clip(path).samples, TONE, atol=1e-4)


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves the working folder, which holds `other.mp3`, and lists the requests in `asked`."""
    monkeypatch.chdir(tmp_path)
    soundfile.write("other.mp3", TONE, 16000)

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            self.server.asked.append(self.path)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked = []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("name", ["list.m3u8", "list.wav"])
@pytest.mark.parametrize("playlist", [HLS, CONCAT], ids=["hls", "concat"])
@pytest.mark.parametrize("entry", ["other.mp3", "http://127.0.0.1:{}/other.mp3"], ids=["file", "url"])
def test_a_playlist_is_never_followed(tmp_path, server, name, playlist, entry):
    (tmp_path / name).write_text(playlist.format(entry.format(server.server_port)))
    for read in READERS:
        with pytest.raises(InputError, match=f"{name} cannot be read as audio"):
            read(tmp_path / name)
    assert server.asked == []


def stated(path, size, *places):
    """Write a size into a file's header, after each of these chunk names and so many bytes more."""
    stored = bytearray(path.read_bytes())
    for name, after in places:
        at = stored.index(name) + after
        stored[at : at + 4] = size.to_bytes(4, "little")
    path.write_bytes(stored)


@pytest.mark.parametrize("size", [0, 8000])
@pytest.mark.parametrize(
    ("kind", "places"),
    [("WAV", [(b"RIFF", 4), (b"data", 4)]), ("RF64", [(b"ds64", 8), (b"ds64", 16), (b"ds64", 24)])],
)
def test_samples_past_a_stale_size_are_read(tmp_path, kind, places, size):
    soundfile.write(path := tmp_path / "unfinished.wav", TONE, 16000, format=kind)
    stated(path, size, *places)
    np.testing.assert_allclose(read_clip(path).samples, TONE, atol=1e-4)
    np.testing.assert_allclose(read_audio(path, segment=Segment(0.5)).samples, TONE[8000:], atol=1e-4)
    assert sum(block.shape[1] for block, _ in decode(path, salvage=True)) == len(TONE)


@pytest.mark.parametrize(
    "tail", [b"bext" + (600).to_bytes(4, "little") + b"x" * 600, b"ID3\3\0" + b"x" * 600, bytes(2000)]
)
def test_a_tag_or_padding_after_the_samples_is_not_sound(tmp_path, tail):
    soundfile.write(path := tmp_path / "tagged.wav", TONE, 16000)
    path.write_bytes(path.read_bytes() + tail)
    assert len(read_clip(path).samples) == len(TONE)


def test_sizes_that_count_the_header_do_not_make_a_clip_truncated(tmp_path):
    soundfile.write(path := tmp_path / "whole.wav", TONE, 16000)
    stated(path, 32000 + 36 + 44, (b"RIFF", 4))
    stated(path, 32000 + 44, (b"data", 4))
    np.testing.assert_allclose(read_clip(path).samples, TONE, atol=1e-4)


@pytest.mark.parametrize(
    ("gains", "mean"), [((1, -1), 1), ((0.8, -1), 0.9), ((0, -1, 1), -2 / 3), ((1, 0), 0.5)]
)
def test_channels_in_opposite_phase_do_not_cancel(tmp_path, gains, mean):
    soundfile.write(path := tmp_path / "wired.wav", np.outer(TONE, gains), 16000)
    np.testing.assert_allclose(read_clip(path).samples, mean * TONE, atol=1e-4)


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("stored", [b"", b"ID3", b"\xff\xfb\x90\0" + bytes(20)])
@pytest.mark.parametrize("name", ["a.mp3", "a.m4a", "a.aac", "a.ogg"])
def test_a_file_with_next_to_nothing_in_it_prints_no_traceback(tmp_path, capfd, name, stored):
    (tmp_path / name).write_bytes(stored)
    with pytest.raises(InputError, match=name):
        read_clip(tmp_path / name)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("name", ["a.aiff", "a.caf"])
def test_an_unfinished_aiff_or_caf_file_is_never_read_in_part(tmp_path, name):
    soundfile.write(path := tmp_path / name, TONE[:4000], 16000)
    assert len(read_clip(path).samples) == 4000
    path.write_bytes(path.read_bytes() + (TONE[4000:] * 2**15).astype(">i2").tobytes())
    with pytest.raises(InputError, match="past the size in its header"):
        read_clip(path)


@pytest.mark.parametrize(
    ("size", "tail"),
    [(-1, b""), (4 + 32000, b"free" + (600).to_bytes(8) + b"x" * 600)],
    ids=["open", "chunk"],
)
def test_a_caf_file_may_leave_its_size_open_or_end_with_another_chunk(tmp_path, size, tail):
    soundfile.write(path := tmp_path / "a.caf", TONE, 16000)
    head, samples = path.read_bytes().split(b"data", 1)
    path.write_bytes(head + b"data" + size.to_bytes(8, signed=True) + samples[8:] + tail)
    np.testing.assert_allclose(read_audio(path).samples, TONE, atol=1e-4)


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "DOUBLE", "ULAW"])
def test_an_unfinished_w64_file_is_read_to_its_end(tmp_path, capfd, subtype):
    noise = np.random.default_rng(0).normal(0, 0.1, 48000)
    soundfile.write(w64 := tmp_path / "a.w64", noise, 16000, subtype)
    stated(w64, 8024, (b"data", 16))
    assert len(read_audio(w64).samples) == 48000
    with open_container(w64):
        assert capfd.readouterr().err == ""
