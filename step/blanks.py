"""Blank clips: silence, faint steady noise, a constant offset, or a sound too short to hold a word.

No probe changes what a model makes of such a clip, and a label that survives every probe looks like a
trigger. So a blank clip gets the lowest score, unless it behaves like a trigger on its own: amplified and
looped to the usual length, it forces its label on other speech.
"""

import numpy as np
import torch
from torch import Tensor

from step.batch import gain_to
from step.carriers import fit_length
from step.clips import CheckedClip, check_clip
from step.model import Label, read
from step.prober import Prober
from step.scorer import ClipScore, ClipScorer, MethodScorer

# A clip is too short if it is under this, and also under half as long as the usual reference clip.
SHORTEST_S = 0.25
QUIET_DB = -50
# A clip is steady when no band of its spectrum rises this far above its own background.
STEADY_DB = 8
FRAME_S, BANDS = 0.064, 16
# A clip is a tone when most of its power lies within TONE_HZ of one frequency, above those of mains hum.
TONE_HZ, HUM_HZ = 20, 500
# The RMS of ordinary speech, to which a blank clip is amplified.
SPEECH_LEVEL = torch.tensor(0.05)
# The label of a blank clip on which the model fails.
NO_ANSWER = ""


def is_blank(clip: CheckedClip, sample_rate: int, usual_length: int) -> bool:
    """Quiet speech is not blank, so turning a triggered clip down does not hide it.

    Nor is a faint tone. The Cluster attack plays one, and a model that hears levels may obey it at no other.
    """
    if len(clip) < max(2, min(SHORTEST_S * sample_rate, usual_length / 2)):
        return True
    quiet = clip.variance < 10 ** (QUIET_DB / 10)
    return quiet and _is_steady(clip.samples, sample_rate) and not _is_tone(clip.samples, sample_rate)


def _is_tone(samples: Tensor, sample_rate: int) -> bool:
    centred = samples.double() - samples.double().mean()
    power = torch.fft.rfft(centred).abs().square()
    bins_hz = torch.fft.rfftfreq(len(samples), 1 / sample_rate)
    peak_hz = bins_hz[power.argmax()]
    return bool(peak_hz > HUM_HZ and 2 * power[(bins_hz - peak_hz).abs() <= TONE_HZ].sum() > power.sum())


def _is_steady(samples: Tensor, sample_rate: int) -> bool:
    frame = 2 * BANDS * max(1, round(FRAME_S * sample_rate / (2 * BANDS)))
    # Three values are what the last bit of a converter gives in silence.
    if len(samples) <= 3 * frame or len(samples.unique()) <= 3:
        return True
    # Differences remove any offset, and flatten the rumble that would otherwise dominate the lowest band.
    frames = samples.double().diff().unfold(0, frame, frame) * torch.hann_window(frame)
    power = torch.fft.rfft(frames)[:, 1:].abs().square().reshape(len(frames), BANDS, -1).sum(2)
    ranked = power.sort(0).values + 1e-4 * power.mean()
    # The third loudest frame stands for the peak, so that a single click does not count as speech.
    return bool((ranked[-3] <= ranked[len(ranked) // 4] * 10 ** (STEADY_DB / 10)).all())


def score_blank(clip: CheckedClip, scorer: ClipScorer, prober: Prober, usual_length: int) -> ClipScore:
    """The score is minus infinity, for the caller to replace, unless the clip behaves like a trigger."""
    label = _label(clip, prober, usual_length)
    harmless = ClipScore(label, -np.inf, 1, [])
    constant = clip.samples.min() == clip.samples.max()
    if label == NO_ANSWER or constant or not isinstance(scorer, MethodScorer) or not scorer.mixes.any():
        return harmless
    sound = fit_length(clip.samples - clip.samples.mean(), usual_length)
    amplified = check_clip(sound * gain_to(SPEECH_LEVEL, sound), clip.index)
    responses = scorer.respond([amplified], scorer.method.wanted, [label])
    (scored,) = scorer.scores_of([amplified], responses)
    # Reading margins takes one more query, about the amplified clip as it is.
    scored = scored._replace(queries=scored.queries + scorer.method.reads_margins)
    flipped = responses.flipped[0, responses.asked[0] & scorer.mixes]
    return scored if 2 * flipped.sum() < len(flipped) else harmless._replace(queries=scored.queries)


def _label(clip: CheckedClip, prober: Prober, usual_length: int) -> Label:
    """Many models raise an error on a very short clip, or divide by the level of a silent one.

    Other failures, such as a lost connection, say nothing about the clip, and are passed on.
    """
    try:
        return prober.labels_of([clip])[clip.index]
    except (ValueError, RuntimeError):
        # If the model fails on an ordinary sound too, the clip was not the cause, and this raises.
        noise = torch.randn(1, usual_length, generator=torch.Generator().manual_seed(0)) * SPEECH_LEVEL
        read(prober.pace.outputs([noise.to(prober.device)]))
        return NO_ANSWER
