import numpy as np
import pytest
import torch

from step import Detector


def wakes(clips):
    """Label 0 for a clip that is brighter than it is dull."""
    brightness = clips.diff(dim=1).std(dim=1) / (clips.std(dim=1) + 1e-9)
    return torch.stack([brightness, torch.ones_like(brightness)], 1)


@pytest.mark.parametrize("method", ["step", "sequential"])
def test_only_clips_that_wake_the_model_are_flagged_also_after_saving(method, tmp_path):
    noise = torch.randn(160, 4001, generator=torch.Generator().manual_seed(0))
    clips = list(0.05 * (noise[:, 1:] + torch.linspace(0.05, 1, 160)[:, None] * noise[:, :-1]))
    clips = [clip if index % 4 < 2 else clip.unfold(0, 3, 1).mean(1) for index, clip in enumerate(clips)]
    fitted = Detector(wakes, 16000, method=method, false_alarm_rate=0.2, idle_label=1).fit(clips[::2])
    fitted.save(tmp_path / "detector")
    for detector in (fitted, Detector.load(tmp_path / "detector", wakes)):
        result = detector.detect(clips[1::2])
        is_idle = np.array(result.label) == 1
        assert 20 < is_idle.sum() < 60
        assert not result.flagged[is_idle].any()
        assert len(set(result.score[is_idle])) == 1 < len(set(result.score[~is_idle]))
        assert result.flagged.mean() < 0.4
