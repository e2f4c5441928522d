"""Reading audio files, with every version of PyAV that we support."""

import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
import soundfile

from harness.errors import InputError
from harness.io.audio import decode, read_audio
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
