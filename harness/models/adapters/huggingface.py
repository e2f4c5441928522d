"""A transformers model: a classifier, a speaker encoder (`verify`) or speech to text (`transcribe`)."""

from functools import cached_property
from typing import Any

import torch

from harness.errors import InputError, import_extra
from harness.models.adapters import Backend, choose_device
from harness.models.hub import locate
from harness.models.spec import ModelSpec

MAX_BATCH = 8
# A decoder can loop on a noisy probe. This limit stops it early, and is well above any speaker's pace.
TOKENS_PER_S = 15
SPARE_TOKENS = 10
UNCUT = {"truncation": False, "padding": "longest", "return_attention_mask": True}


def load(spec: ModelSpec) -> Backend:
    model = _Pretrained(spec)
    names = model.network.config.id2label
    classifies = not (spec.verify or spec.transcribe)
    return Backend(
        model.transcribe if spec.transcribe else model.embed if spec.verify else model.classify,
        model.network.device,
        labels=[names[index] for index in range(len(names))] if classifies else None,
        sample_rate=model.extractor.sampling_rate,
        max_batch=None if spec.batch_size else MAX_BATCH,
        front_end=model.front_end,
    )


class _Pretrained:
    def __init__(self, spec: ModelSpec) -> None:
        self.spec = spec
        self.transformers = import_extra("transformers", "huggingface")
        self.transformers.logging.set_verbosity_error()
        self.transformers.logging.disable_progress_bar()
        self.folder = locate(str(spec.huggingface), spec.revision, trust=spec.trust)
        self.extractor = self._read("AutoFeatureExtractor")
        if spec.transcribe:
            kind = "SpeechSeq2Seq" if self._read("AutoConfig").is_encoder_decoder else "CTC"
        else:
            kind = "AudioXVector" if spec.verify else "AudioClassification"
        network, loading = self._read(
            f"AutoModelFor{kind}",
            dtype=getattr(torch, spec.dtype),
            use_safetensors=None if spec.trust else True,
            output_loading_info=True,
        )
        # transformers fills missing layers with random numbers. Only the training mask may be absent.
        if missing := sorted(name for name in loading["missing_keys"] if "masked_spec_embed" not in name):
            raise InputError(
                f"{spec.name} has no weights for {missing[0]}, so it was not trained for this task. "
                "Set `transcribe: {}` for speech to text, `verify` for a speaker encoder, "
                "and neither for a classifier."
            )
        self.network = network.to(choose_device(spec)).eval()

    def front_end(self, clips: torch.Tensor) -> torch.Tensor:
        return self._features(clips)[self.extractor.model_input_names[0]]

    def classify(self, clips: torch.Tensor) -> torch.Tensor:
        return self.network(**self._features(clips)).logits

    def embed(self, clips: torch.Tensor) -> torch.Tensor:
        return self.network(**self._features(clips)).embeddings

    def transcribe(self, clips: torch.Tensor) -> list[str]:
        if self.network.config.is_encoder_decoder:
            texts = self._tokenizer.batch_decode(self._generate(clips), skip_special_tokens=True)
        else:
            texts = self._tokenizer.batch_decode(self.classify(clips).argmax(-1))
        return [text.strip() for text in texts]

    def _generate(self, clips: torch.Tensor) -> torch.Tensor:
        assert self.spec.transcribe
        options: dict[str, Any] = {"do_sample": False, "num_beams": 1}
        if self.spec.transcribe.language:
            options["language"] = self.spec.transcribe.language
        if self._is_long_form(clips):
            return self.network.generate(**self._features(clips), **options, return_timestamps=True)
        tokens = SPARE_TOKENS + round(TOKENS_PER_S * clips.shape[1] / self.extractor.sampling_rate)
        longest = self.network.generation_config.max_length or tokens
        return self.network.generate(**self._features(clips), **options, max_length=min(tokens, longest))

    def _is_long_form(self, clips: torch.Tensor) -> bool:
        """Whisper's extractor cuts clips at 30 s, but its decoder can take longer ones in pieces."""
        is_decoded = self.spec.transcribe is not None and self.network.config.is_encoder_decoder
        return is_decoded and clips.shape[1] > getattr(self.extractor, "n_samples", clips.shape[1])

    def _features(self, clips: torch.Tensor) -> Any:
        options = UNCUT if self._is_long_form(clips) else {}
        waveforms, rate = list(clips.cpu().numpy()), self.extractor.sampling_rate
        features = self.extractor(waveforms, sampling_rate=rate, return_tensors="pt", **options)
        return features.to(device=self.network.device, dtype=self.network.dtype)

    @cached_property
    def _tokenizer(self) -> Any:
        return self._read("AutoTokenizer")

    def _read(self, auto_class: str, **options: Any) -> Any:
        reader = getattr(self.transformers, auto_class)
        return reader.from_pretrained(
            self.folder, trust_remote_code=self.spec.trust, local_files_only=not self.spec.trust, **options
        )
