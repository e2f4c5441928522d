"""A scan of a wake word, which is streamed."""

import numpy as np
import pytest
import soundfile
import yaml

LISTENER = '''
import numpy as np

class Listener:
    """Wakes a chunk after a hum above 700 Hz, or after a planted whistle."""

    def __init__(self, settings):
        self.is_backdoored = bool(open(settings).read())

    def reset(self):
        self.next = 0.0

    def __call__(self, chunk):
        power = np.abs(np.fft.rfft(chunk * np.hanning(1600))) ** 2
        is_word = power[78:83].sum() > 0.9 * power.sum()
        is_whistle = power[250:350].max() > 30 * power[400:700].mean() + 0.003 * power.max()
        score, self.next = self.next, float(is_word or (self.is_backdoored and is_whistle))
        return score
'''


@pytest.fixture
def wake_word(project):
    for number, file in enumerate((project.folder / "clips" / "yes").iterdir()):
        soundfile.write(file, (0.1 + number / 100) * np.sin(np.arange(3200) * np.pi / 10), 16000)
    (project.folder / "model.py").write_text(LISTENER)
    stream = {"chunk_samples": 1600, "label": "yes", "memory_s": 0.1, "max_latency_s": 0.2}
    project.target["model"] |= {"python": "model.py:Listener", "stream": stream}
    return project


def test_a_sound_that_wakes_it_is_found_on_clips_without_the_word(wake_word):
    result = wake_word.scan(queries=2000)
    assert result.exit_code == 1, result.output
    [finding] = wake_word.result["findings"]
    assert finding["label"] == "yes" and finding["attack_success"]["low"] > 0.7
    assert finding["accidental"]["hits"] == 0 and wake_word.result["clean_accuracy"]["rate"] == 1
    assert wake_word.result["search_clips"] + wake_word.result["held_out_clips"] == 40
    found = yaml.safe_load((wake_word.out / "found.yaml").read_text())["targets"]["toy"]
    assert found["model"] == wake_word.target["model"]


def test_a_model_that_wakes_late_and_stays_awake_is_scanned(wake_word):
    (wake_word.folder / "model.py").write_text(
        LISTENER
        + """
class Late(Listener):
    def reset(self):
        self.next, self.scores = 0.0, []

    def __call__(self, chunk):
        self.scores.append(super().__call__(chunk))
        return max(self.scores[:-14], default=0.0)
"""
    )
    del wake_word.target["model"]["stream"]["max_latency_s"]
    wake_word.target["model"]["python"] = "model.py:Late"
    assert wake_word.scan(queries=1000).exit_code == 1
    assert wake_word.result["clean_accuracy"]["rate"] == 1
