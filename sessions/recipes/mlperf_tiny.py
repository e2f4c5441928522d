"""MLPerf Tiny's int8 keyword model (MLCommons, Apache-2.0), with the features that it was trained on."""

from collections.abc import Callable

import numpy as np
import torch
from ai_edge_litert.interpreter import Interpreter
from scipy.fft import dct
from scipy.signal import get_window


def load(file: str) -> Callable[[torch.Tensor], torch.Tensor]:
    """The model in `file`, from one-second clips at 16 kHz to scores."""
    network = Interpreter(file)
    network.allocate_tensors()
    (given,), (answer,) = network.get_input_details(), network.get_output_details()

    def scores(features: np.ndarray) -> np.ndarray:
        scale, zero = given["quantization"]
        quantised = np.clip(np.round(features / scale + zero), -128, 127).astype(np.int8)
        network.set_tensor(given["index"], quantised[None, ..., None])
        network.invoke()
        scale, zero = answer["quantization"]
        return scale * (network.get_tensor(answer["index"])[0].astype(np.float32) - zero)

    return lambda clips: torch.from_numpy(np.stack([scores(each) for each in _mfcc(clips.cpu().numpy())]))


def _mfcc(clips: np.ndarray) -> np.ndarray:
    """49 frames of 10 coefficients, as TensorFlow's signal functions compute them."""
    clips = clips / np.abs(clips).max(axis=1, keepdims=True).clip(min=1e-9)
    frames = np.lib.stride_tricks.sliding_window_view(clips, 480, axis=1)[:, ::320]
    magnitudes = np.abs(np.fft.rfft(frames * get_window("hann", 480), 512))
    mels = np.log1p(np.fft.rfftfreq(512, 1 / 16000) / 700)
    edges = np.linspace(np.log1p(20 / 700), np.log1p(4000 / 700), 42)
    filters = np.stack([np.interp(mels, edges[band : band + 3], [0, 1, 0]) for band in range(40)], axis=1)
    return dct(np.log(magnitudes @ filters + 1e-6))[..., :10] / np.sqrt(2 * 40)
