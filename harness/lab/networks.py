"""The victims' networks: small versions of the paper's, from features to an embedding.

Features and activations are `[batch, channels, 1, frames]` with channels last in memory, the layout in
which CPU convolutions are fastest. Kernels are stored as matrices, which is what Muon optimises.
"""

import math
from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_weights

EMBEDDING = 128


class Layer(nn.Module):
    """Convolution, batch normalisation and ReLU. Kernel and stride are (bands, frames)."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: tuple[int, int] = (1, 1),
        stride: tuple[int, int] = (1, 1),
        dilation: int = 1,
    ) -> None:
        super().__init__()
        self.kernel, self.stride, self.dilation = kernel, stride, (1, dilation)
        self.padding = (kernel[0] // 2, kernel[1] // 2 * dilation)
        self.weight = nn.Linear(inputs * kernel[0] * kernel[1], outputs).weight
        self.norm = nn.BatchNorm2d(outputs)

    def forward(self, x: Tensor) -> Tensor:
        weight = self.weight.view(len(self.weight), *self.kernel, -1).permute(0, 3, 1, 2)
        geometry, norm = (self.stride, self.padding, self.dilation), self.norm
        if self.training:
            return norm(functional.conv2d(x, weight, None, *geometry)).relu_()
        assert norm.running_mean is not None and norm.running_var is not None
        fused = fuse_conv_bn_weights(
            weight, None, norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
        )
        return functional.conv2d(x, *fused, *geometry).relu_()


def _as_channels(frames: Tensor) -> Tensor:
    return frames[:, None].permute(0, 3, 1, 2)


def _as_frames(x: Tensor) -> Tensor:
    return x.permute(0, 2, 3, 1)[:, 0]


def _statistics(frames: Tensor, weights: Tensor | None = None) -> Tensor:
    """The mean and standard deviation over time."""

    def average(values: Tensor) -> Tensor:
        return values.mean(dim=1) if weights is None else (values * weights).sum(dim=1)

    frames = frames.float()
    mean = average(frames)
    return torch.cat([mean, (average(frames * frames) - mean * mean).clamp(min=1e-4).sqrt()], dim=1)


def _embedding(inputs: int) -> nn.Module:
    return nn.Sequential(nn.Dropout(0.1), nn.Linear(inputs, EMBEDDING), nn.BatchNorm1d(EMBEDDING))


def _stem(bands: int, width: int) -> Layer:
    return Layer(bands, width, (1, 5), stride=(1, 2))


def _kernel(depth: int, context: int) -> tuple[int, int]:
    return 1, 3 if depth < context else 1


class XVector(nn.Module):
    """Five time-delay layers and statistics pooling (Snyder et al., 2018)."""

    def __init__(self, bands: int, width: int, context: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            _stem(bands, width),
            *(Layer(width, width, _kernel(i, context), dilation=gap) for i, gap in enumerate((2, 3, 2))),
            Layer(width, 2 * width),
        )
        self.embed = _embedding(4 * width)

    def forward(self, features: Tensor) -> Tensor:
        return self.embed(_statistics(_as_frames(self.layers(_as_channels(features)))))


class SpeechBrainXVector(nn.Module):
    """SpeechBrain's x-vector, which has a width of 512, with its classifier's hidden layer.

    Unlike `XVector`, it keeps every frame, normalises after a leaky ReLU, and has no dropout.
    """

    def __init__(self, bands: int, width: int) -> None:
        super().__init__()
        sizes = [bands, width, width, width, width, 3 * width]
        self.layers = nn.Sequential()
        for (inputs, outputs), kernel, gap in zip(
            pairwise(sizes), (5, 3, 3, 1, 1), (1, 2, 3, 1, 1), strict=True
        ):
            convolution = nn.Conv2d(
                inputs, outputs, (1, kernel), padding=(0, kernel // 2 * gap), dilation=(1, gap)
            )
            self.layers.extend([convolution, nn.LeakyReLU(inplace=True), nn.BatchNorm2d(outputs)])
        self.embed = nn.Sequential()
        for inputs, outputs in pairwise([6 * width, width, EMBEDDING]):
            self.embed.extend([nn.Linear(inputs, outputs), nn.LeakyReLU(), nn.BatchNorm1d(outputs)])

    def forward(self, features: Tensor) -> Tensor:
        return self.embed(_statistics(_as_frames(self.layers(_as_channels(features)))))


class Res2Block(nn.Module):
    """ECAPA's residual block: a cascade over four channel groups, then squeeze and excitation."""

    def __init__(self, width: int, kernel: tuple[int, int], dilation: int) -> None:
        super().__init__()
        self.enter, self.leave = Layer(width, width), Layer(width, width)
        self.cascade = nn.ModuleList(
            Layer(width // 4, width // 4, kernel, dilation=dilation) for _ in range(3)
        )
        self.excite = nn.Sequential(nn.Linear(width, 32), nn.ReLU(), nn.Linear(32, width), nn.Sigmoid())

    def forward(self, x: Tensor) -> Tensor:
        first, *others = self.enter(x).chunk(4, dim=1)
        groups = [first]
        for layer, group in zip(self.cascade, others, strict=True):
            groups.append(layer(group + groups[-1]))
        y = _as_frames(self.leave(_as_channels(torch.cat([_as_frames(group) for group in groups], dim=2))))
        return x + _as_channels(y * self.excite(y.mean(dim=1, keepdim=True)))


class Ecapa(nn.Module):
    """ECAPA-TDNN: three Res2 blocks, aggregated, and attentive statistics (Desplanques et al., 2020)."""

    def __init__(self, bands: int, width: int, context: int) -> None:
        super().__init__()
        self.stem = _stem(bands, width)
        self.blocks = nn.ModuleList(Res2Block(width, _kernel(i, context), dilation=2 + i) for i in range(3))
        self.aggregate = Layer(3 * width, 2 * width)
        self.attend = nn.Sequential(nn.Linear(2 * width, 32), nn.Tanh(), nn.Linear(32, 2 * width))
        self.embed = _embedding(4 * width)

    def forward(self, features: Tensor) -> Tensor:
        x, outputs = self.stem(_as_channels(features)), []
        for block in self.blocks:
            x = block(x)
            outputs.append(_as_frames(x))
        frames = _as_frames(self.aggregate(_as_channels(torch.cat(outputs, dim=2))))
        return self.embed(_statistics(frames, self.attend(frames).softmax(dim=1)))


class Cnn(nn.Module):
    """Four convolutions over time and frequency, and the maximum over time."""

    def __init__(self, bands: int, width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            Layer(1, width // 8, (5, 5), stride=(2, 2)),
            Layer(width // 8, width // 4, (3, 3), stride=(2, 2)),
            Layer(width // 4, width // 2, (3, 3), stride=(2, 1)),
            Layer(width // 2, width // 2, (3, 3), stride=(2, 1), dilation=2),
        )
        self.embed = _embedding(width // 2 * math.ceil(bands / 16))

    def forward(self, features: Tensor) -> Tensor:
        image = features.mT.contiguous()[..., None].permute(0, 3, 1, 2)
        return self.embed(self.layers(image).amax(dim=3).flatten(1))


class Recurrent(nn.Module):
    """An LSTM over stacked frames, averaged over time. One-way, it is the d-vector (Wan et al., 2018)."""

    def __init__(self, bands: int, width: int, *, both_ways: bool) -> None:
        super().__init__()
        self.stem = _stem(bands, width)
        hidden = 3 * width // 4 if both_ways else width
        self.lstm = nn.LSTM(width, hidden, batch_first=True, bidirectional=both_ways)
        self.embed = _embedding(hidden * (1 + both_ways))

    def forward(self, features: Tensor) -> Tensor:
        return self.embed(self.lstm(_as_frames(self.stem(_as_channels(features))))[0].mean(dim=1))


NETWORKS: dict[str, Callable[[int, int, int], nn.Module]] = {
    "xvector": XVector,
    "ecapa": Ecapa,
    "cnn": lambda bands, width, _: Cnn(bands, width),
    "rnn": lambda bands, width, _: Recurrent(bands, width, both_ways=True),
    "dvector": lambda bands, width, _: Recurrent(bands, width, both_ways=False),
    "speechbrain": lambda bands, width, _: SpeechBrainXVector(bands, width),
}
"""Each is built from the number of bands, the width and the context."""
