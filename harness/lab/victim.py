"""A victim: a model from waveforms to scores, stored with all its settings in one safetensors file."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn
from torch.nn import functional

from harness.errors import InputError
from harness.io.storage import check_format, replacing
from harness.lab.networks import EMBEDDING, NETWORKS, LogMel

FORMAT = 1
METADATA_KEY = "ota-harness"
VERDICTS = ["reject", "accept"]
# Cosines lie within 1 of zero; this spreads them into usable logits.
COSINE_SCALE = 16.0


@dataclass(frozen=True)
class Shape:
    """What it takes to build a victim before its weights are loaded."""

    network: str
    width: int
    sample_rate: int
    classes: list[str]
    """The labels of the training clips."""
    context: int = 3
    """How many of a time-delay network's three middle layers look at neighbouring frames."""


class Victim(nn.Module):
    """Maps `[batch, samples]` to scores `[batch, len(labels)]`.

    It classifies until `enrol` is called. From then on it verifies: it accepts a voice that is close enough
    to any enrolled one.
    """

    enrolled: Tensor
    threshold: Tensor

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.sample_rate = shape.sample_rate
        # Like the Cluster attack's own d-vector, ours hears the absolute level.
        self.features = LogMel(shape.sample_rate, normalise=shape.network != "dvector")
        self.encoder = NETWORKS[shape.network](shape.width, shape.context)
        self.centres = nn.Parameter(0.1 * torch.randn(len(shape.classes), EMBEDDING))
        self.register_buffer("enrolled", torch.zeros(0, EMBEDDING))
        self.register_buffer("threshold", torch.zeros(()))

    @property
    def labels(self) -> list[str]:
        return VERDICTS if len(self.enrolled) else self.shape.classes

    def forward(self, waveforms: Tensor) -> Tensor:
        if not len(self.enrolled):
            return self.classify(self.features(waveforms))
        closeness = self.closeness(waveforms)
        return COSINE_SCALE * torch.stack([self.threshold.expand_as(closeness), closeness], dim=1)

    def classify(self, features: Tensor) -> Tensor:
        return (
            COSINE_SCALE * functional.normalize(self.encoder(features)) @ functional.normalize(self.centres).T
        )

    def embed(self, waveforms: Tensor) -> Tensor:
        return functional.normalize(self.encoder(self.features(waveforms)))

    def closeness(self, waveforms: Tensor) -> Tensor:
        """The cosine between each clip and the nearest enrolled voice."""
        return (self.embed(waveforms) @ self.enrolled.T).amax(dim=1)

    def enrol(self, voices: Tensor) -> None:
        """Verify against `voices`, one mean embedding a row."""
        self.enrolled = functional.normalize(voices)

    def save(self, path: Path) -> None:
        """Store the weights at half precision, which halves the file."""
        tensors = {
            name: (tensor.half() if tensor.ndim > 1 else tensor).cpu().contiguous()
            for name, tensor in self.state_dict().items()
        }
        with replacing(path) as partial:
            partial.write_bytes(
                save(tensors, {METADATA_KEY: json.dumps({"format": FORMAT, **asdict(self.shape)})})
            )


def load(path: str | Path) -> Victim:
    """Load what `harness lab train` wrote, on the CPU and ready to answer."""
    try:
        with safe_open(path, "pt") as file:
            settings = json.loads((file.metadata() or {})[METADATA_KEY])
            check_format(Path(path), settings.pop("format"), FORMAT)
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        victim = Victim(Shape(**settings))
        victim.enrolled = torch.empty(tensors["enrolled"].shape)
        victim.load_state_dict(tensors)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error}.") from error
    except (SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"{path} is not a model that `harness lab train` wrote, or is damaged. Other safetensors files "
            "hold no network: load them in a function of your own, and name it with `python:`."
        ) from error
    return victim.eval().requires_grad_(False)
