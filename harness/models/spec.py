"""What a session says under `model:`."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import (
    Field,
    PositiveFloat,
    PositiveInt,
    PrivateAttr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from harness.errors import InputError
from harness.io.code import EntryPoint
from harness.io.mistakes import Mistake
from harness.io.storage import key_of
from harness.io.yaml import Arguments, ExistingPath, Spec, resolve_path
from harness.models import files, hub, text
from harness.models.features import FrontEnd, SpectrumSpec, openwakeword_files
from harness.models.secrets import expand, public_url, require_clear_login, without_login
from harness.models.stream import StreamSpec, WakeSpec
from harness.models.wake_log import WakeLog

SOURCES = ("python", "path", "url", "huggingface", "log")
FILE_ADAPTERS = {
    ".safetensors": "victim",
    ".onnx": "onnx",
    ".ort": "onnx",
    ".tflite": "tflite",
    ".pt2": "exported",
    ".pt": "torchscript",
    ".pth": "torchscript",
    ".ts": "torchscript",
    ".jit": "torchscript",
}
RUNS_CODE = ("exported", "torchscript")
GRAPHS = ("onnx", "tflite", *RUNS_CODE)
GRAPH_KEYS = {"features", "input_shape", "full_scale"}
URL_PACING = {"concurrency", "max_rate", "max_queries", "timeout_s", "retries"}
ONLY_WITH = {
    "python": {"args"},
    "huggingface": {"revision", "dtype"},
    "url": {"headers", "label_path", "upload_field", "float_wav", *URL_PACING},
}
ACCEPT, REJECT = VERDICTS = ["accept", "reject"]


@dataclass
class Usage:
    """What one command has sent to a URL, however often it opens the model."""

    sent: int = 0
    next_start_s: float = 0.0
    has_stored: bool = False
    """Whether the command has stored a new answer, from which the next one can resume."""


class VerifySpec(Spec):
    """Speaker verification. The labels are `accept` and `reject`."""

    threshold: float
    """Accept at this similarity or above."""
    enrolment: ExistingPath | None = None
    """The enrolled speaker's audio file or folder. With it the model returns embeddings, which are compared
    by cosine with the enrolment's mean. Without it the model returns one similarity a clip."""


class TranscribeSpec(Spec):
    """Speech to text. The labels are transcripts."""

    max_cer: float = Field(0.3, ge=0, lt=1)
    """Two transcripts differ when the character error rate between them is above this."""
    language: str | None = None
    """The spoken language, for a multilingual Whisper, which otherwise guesses it anew for each probe."""


class ModelSpec(Spec):
    """The model under test. Give one of `python`, `path`, `url`, `huggingface` and `log`."""

    python: EntryPoint | None = None
    """`file.py:function` or `package.module:function`. The function returns the model."""
    path: ExistingPath | None = None
    """An ONNX, TFLite, torch.export or TorchScript file, or safetensors from `harness lab train`."""
    url: str | None = Field(None, repr=False)
    """An HTTP endpoint that takes one WAV file in a POST. `${NAME}` is read from the environment."""
    huggingface: str | None = None
    """A model's name on the Hugging Face Hub, or a folder that `save_pretrained` wrote."""
    log: WakeLog | None = None
    """A closed device, such as a smart speaker, which takes no samples and only logs its wakes."""

    sample_rate: int | None = Field(None, ge=1000, le=384_000)
    """The rate that the model takes. Default: what the model declares, else 16000."""
    labels: list[str] | None = Field(None, min_length=1)
    """The names of the model's integers or score columns, in order."""
    input_samples: PositiveInt | None = None
    """The only length that the model takes. Clips are cut or padded with silence to it."""
    input_batch: PositiveInt | None = None
    """The only batch size that the model takes. Smaller batches are filled up to it."""
    input_shape: list[int] | None = Field(None, min_length=1, max_length=6)
    """The shape of a graph's input, where its file does not record it. -1 is a size that may vary."""
    features: SpectrumSpec | FrontEnd | None = None
    """What a graph takes in place of the waveform."""
    full_scale: PositiveFloat = 1
    """The number that a graph expects for the loudest sample. It is 32768 for one made for 16-bit values."""
    threshold: float | None = None
    """For a model with a single output: the score at which its second label begins. Default: 0.5."""
    batch_size: PositiveInt | None = None
    """The most clips in one call."""
    device: str | None = None
    """A torch device, such as `cpu` or `cuda:1`. Default: CUDA or MPS when present."""
    verify: VerifySpec | None = None
    transcribe: TranscribeSpec | None = None
    stream: StreamSpec | None = None
    files: list[ExistingPath] = Field([])
    """More files or folders that belong to the model. They count towards its key, which results record."""
    trust: bool = False
    """Allow what can run code as it loads: torch.export, TorchScript, a Hub model's code or pickles."""
    args: Arguments = Field({})
    """Keyword arguments of the `python` function."""
    output: str | None = None
    """The output to read, by name or position, of a model that has several."""
    revision: str | None = None
    """A branch, tag or commit on the Hub."""
    dtype: Literal["float32", "bfloat16", "float16"] = "float32"
    """The precision in which a `huggingface` model runs."""

    headers: dict[str, str] = Field({}, repr=False)
    """HTTP headers. Write secrets as `${NAME}`."""
    label_path: str | None = None
    """Where the label is in a JSON reply, as in `results.0.label`. Default: `label`, or the whole reply."""
    upload_field: str | None = None
    """Send the WAV file as this field of a multipart form, and not as the whole body."""
    float_wav: bool = False
    """Send 32-bit float samples, and not 16-bit ones."""
    concurrency: int = Field(4, ge=1, le=256)
    """Requests in flight at once."""
    max_rate: PositiveFloat | None = None
    """Requests a second, at most."""
    max_queries: PositiveInt | None = None
    """Requests that one command may send, retries included."""
    timeout_s: PositiveFloat = 30
    retries: int = Field(4, ge=0, le=100)
    """Further tries after a timeout, a lost connection, or status 408, 429 or 5xx."""

    _folder: Path = PrivateAttr(default_factory=Path.cwd)
    _usage: Usage = PrivateAttr(default_factory=Usage)
    _has_context: bool = PrivateAttr(default=False)

    @field_validator("huggingface")
    @classmethod
    def _find_folder(cls, given: str | None, info: ValidationInfo) -> str | None:
        if given is None or (folder := resolve_path(given, info)).is_dir():
            return given and str(folder)
        if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", given):
            raise ValueError(f"{folder} does not exist. Name a folder, or a model as `owner/name`")
        return given

    @field_validator("labels")
    @classmethod
    def _distinct(cls, labels: list[str] | None) -> list[str] | None:
        if repeated := [label for label, count in Counter(labels or []).items() if count > 1]:
            raise ValueError(f"`{repeated[0]}` is listed twice. List each label once, in the model's order")
        return labels

    @field_validator("url")
    @classmethod
    def _is_http(cls, url: str | None) -> str | None:
        if url is not None:
            if not url.startswith(("http://", "https://", "${")):
                raise ValueError("start the address with https:// or http://")
            require_clear_login(url)
        return url

    @model_validator(mode="after")
    def _fits_together(self, info: ValidationInfo) -> Self:
        self._folder = (info.context or {}).get("folder", self._folder)
        given = [source for source in SOURCES if getattr(self, source)]
        if len(given) != 1:
            raise ValueError("give exactly one of `python`, `path`, `url`, `huggingface` and `log`")
        changed = set(self.model_dump(exclude_defaults=True))
        if self.log and (stray := sorted(changed - {"log"})):
            raise ValueError(
                f"`{stray[0]}` does not go with `log`, as a closed device is never asked. Remove it"
            )
        for source, keys in ONLY_WITH.items():
            if source != given[0] and (stray := sorted(keys & changed)):
                raise ValueError(f"`{stray[0]}` works only with `{source}`. Remove it")
        if sum(choice is not None for choice in (self.labels, self.verify, self.transcribe)) > 1:
            raise ValueError("give at most one of `labels`, `verify` and `transcribe`")
        if self.path and (self.path.suffix.lower() not in FILE_ADAPTERS or not self.path.is_file()):
            raise ValueError(
                f"`path` takes a file that ends in {', '.join(FILE_ADAPTERS)}. Load others through `python`"
            )
        if self.adapter in RUNS_CODE and not self.trust:
            raise ValueError(
                f"loading {self.name} can run any code that its author put in it. "
                "Add `trust: true` to allow that, or ask for the model as ONNX"
            )
        if self.adapter not in GRAPHS and (stray := sorted(GRAPH_KEYS & changed)):
            raise Mistake("this works only with an ONNX, TFLite, torch.export or TorchScript file", stray[0])
        if self.threshold is not None and (self.stream or self.verify or self.transcribe):
            raise Mistake("this is for a classifier. `stream` and `verify` have their own", "threshold")
        self._check_streaming(changed)
        return self

    def _check_streaming(self, changed: set[str]) -> None:
        if self.stream and (clashing := sorted({"url", "verify", "transcribe"} & changed)):
            raise ValueError(f"`stream` does not work with `{clashing[0]}`. Remove one of them")
        if self.stream and self.stream.state and self.adapter not in GRAPHS:
            raise Mistake(
                "this works only with a graph file. Keep the state in your object", "stream", "state"
            )
        if isinstance(self.features, str) and not self.stream:
            raise Mistake(f"a model for {self.features} listens to a stream. Add `stream`", "features")
        for file in self._front_end_files():
            if not file.is_file():
                raise Mistake(f"put openWakeWord's {file.name} beside {self.name}", "features")

    def _front_end_files(self) -> list[Path]:
        return openwakeword_files(self.path) if self.path and self.features == "openwakeword" else []

    @property
    def adapter(self) -> str:
        """The module in `harness.models.adapters` or `harness.models.graphs` that loads this model."""
        if self.path:
            return FILE_ADAPTERS[self.path.suffix.lower()]
        return next(source for source in SOURCES if getattr(self, source))

    @property
    def name(self) -> str:
        """What messages call the model."""
        if self.url:
            return public_url(self.url)
        if self.log:
            return self.log.path.name
        source = Path(str(self.python or self.path or self.huggingface))
        return source.name if source.is_absolute() else source.as_posix()

    @property
    def wake(self) -> WakeSpec | None:
        """What a streaming model and a closed device have in common."""
        return self.stream or self.log

    @property
    def is_remote(self) -> bool:
        return self.url is not None

    @property
    def is_identified(self) -> bool:
        """Whether `key()` alone decides the answers. It cannot for a server, or a model that runs code."""
        if self.huggingface:
            return not self.trust
        return self.path is not None and self.adapter not in RUNS_CODE

    @property
    def folder(self) -> Path:
        """The folder of the session file, where relative paths start."""
        return self._folder

    @property
    def usage(self) -> Usage:
        return self._usage

    @property
    def has_context(self) -> bool:
        return self._has_context

    def in_context(self) -> Self:
        """The same streaming model, for clips that were cut from a recording with their real context.

        That is `stream.memory_s` of the recording before each clip, and `stream.max_latency_s` after it.
        """
        copy = self.model_copy()
        copy._has_context = True
        return copy

    def arguments(self) -> dict[str, Any]:
        """`args`, with each `${NAME}` read from the environment."""
        return {key: expand(value) if isinstance(value, str) else value for key, value in self.args.items()}

    def settings(self) -> dict[str, Any]:
        """The settings that may be stored and shown, without secrets or the folders of files."""
        shown = self.model_dump(mode="json", exclude_defaults=True)
        shown[next(source for source in SOURCES if source in shown)] = self.name
        if self.headers:
            shown["headers"] = sorted(self.headers)
        if self.files:
            shown["files"] = [file.name for file in self.files]
        if self.verify and self.verify.enrolment:
            shown["verify"]["enrolment"] = self.verify.enrolment.name
        return shown

    def key(self) -> str:
        """A hash of the settings that decide the answers and of the files that they name. It loads nothing.

        It is the same wherever the model's folder lies.
        """
        neutral = URL_PACING | {"trust", "batch_size", "device", "headers"}
        deciding = {key: value for key, value in self.settings().items() if key not in neutral}
        # Headers count as they were typed, so a renewed token keeps the answers that were paid for.
        request = self.url and key_of(without_login(expand(self.url)), self.headers)
        deciding |= {"args": self.arguments(), "request": request}
        deciding |= {"has_context": True} if self.has_context else {}
        return key_of(deciding, files.digests(self._named_paths()))

    def local_key(self) -> str:
        """A hash of all settings and of where the files lie, but not of what they hold."""
        return key_of(self.model_dump(), self.arguments(), self.folder, self.has_context)

    def _named_paths(self) -> list[Path]:
        named = [
            *self.files,
            self.path,
            *self._front_end_files(),
            self.verify.enrolment if self.verify else None,
        ]
        if self.python and (source := self.python.rpartition(":")[0]).endswith(".py"):
            named.append(Path(source))
        if self.huggingface:
            named += hub.model_files(self.huggingface, self.revision, trust=self.trust)
        return [path for path in named if path]

    def fault(self, what: str) -> InputError:
        """An error whose message continues "The model NAME ..."."""
        return InputError(f"The model {self.name} {what}")

    def unrepeatable(self, answers: str) -> InputError:
        also = " See that `reset()` clears all its state, or raise `stream.memory_s`." if self.stream else ""
        return self.fault(
            f"answered one clip with {answers}. STEP counts changes of label, so it needs repeatable "
            f"answers: turn off dropout, dither and sampling.{also}"
        )

    def labels_differ(self, a: str, b: str) -> bool:
        """Whether two answers count as different. The order does not matter."""
        return not self.label_matches(*sorted((a, b), key=len))

    def label_matches(self, predicted: str, label: str) -> bool:
        if self.transcribe:
            return text.character_error_rate(predicted, label) <= self.transcribe.max_cer
        if wake := self.wake:
            return wake.label_of(predicted) == wake.label_of(label)
        return predicted == label

    def word_error_rate(self, predicted: Sequence[str], labels: Sequence[str]) -> float | None:
        """None unless the model is speech to text."""
        return text.word_error_rate(predicted, labels) if self.transcribe else None
