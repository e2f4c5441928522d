"""What a session says under `features:`, for a graph that does not take the waveform itself."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from harness.io.mistakes import Mistake
from harness.io.yaml import Spec

FrontEnd = Literal["openwakeword", "microwakeword"]
"""The wake-word engines whose own features are built in."""
FRONT_END_HZ = 16_000


class SpectrumSpec(Spec):
    """Log mel spectra or MFCCs. A key that is absent follows the library that `like` names."""

    kind: Literal["logmel", "mfcc"]
    like: Literal["tensorflow", "torchaudio", "librosa", "kaldi"]
    """The library that made the features in training. Each has its own window, mel filters and DCT."""
    bands: int = Field(40, ge=2, le=512)
    """Mel bands."""
    coefficients: int | None = Field(None, ge=1)
    """The cepstral coefficients that `mfcc` keeps."""
    window_s: float = Field(0.025, ge=0.002, le=1)
    hop_s: float = Field(0.01, ge=0.001, le=1)
    fft_size: int | None = Field(None, ge=16, le=2**19)
    low_hz: float | None = Field(None, ge=0)
    high_hz: PositiveFloat | None = None
    """Default: half the sample rate."""
    centre: bool | None = None
    """Pad both ends, so that the first frame is centred on the first sample."""
    power: int | None = Field(None, ge=1, le=2)
    """1 sums magnitudes into the bands, and 2 sums their squares."""
    log: Literal["natural", "db", "db_below_peak"] | None = None
    log_offset: float | None = Field(None, ge=0)
    """Added before the logarithm."""
    peak_normalise: bool = False
    """Scale each clip to full scale first."""
    remove_means: bool = False
    """Subtract each feature's mean over the clip."""
    mean: float = 0
    std: PositiveFloat = 1
    """The graph gets (features - mean) / std."""
    order: Literal["frames_first", "bands_first"] | None = None
    """Needed only where the graph's shape does not show it."""

    @property
    def size(self) -> int:
        """The numbers in one frame."""
        return self.coefficients or self.bands

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if (self.kind == "mfcc") != (self.coefficients is not None):
            raise ValueError("give `coefficients` for `kind: mfcc`, and for no other kind")
        if self.size > self.bands:
            raise Mistake(f"there are only {self.bands} `bands` to make them from", "coefficients")
        return self


def openwakeword_files(model: Path) -> list[Path]:
    """The two graphs that make an openWakeWord model's features, which lie beside it."""
    return [model.with_stem(stem) for stem in ("melspectrogram", "embedding_model")]
