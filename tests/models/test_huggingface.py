"""Tiny transformers models with random weights, saved as the Hub stores them."""

import json
import shutil

import pytest
import torch
import transformers

from harness.errors import InputError
from harness.io.audio import Audio
from harness.models import open_model

TINY = {
    "hidden_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 16,
    "conv_dim": [8, 8],
    "conv_kernel": [10, 3],
    "conv_stride": [5, 2],
    "num_conv_pos_embeddings": 4,
    "num_conv_pos_embedding_groups": 2,
}
EXTRACTOR = transformers.Wav2Vec2FeatureExtractor()


def save(folder, kind, **settings):
    torch.manual_seed(0)
    network = kind(transformers.Wav2Vec2Config(**TINY, **settings)).eval()
    network.save_pretrained(folder)
    EXTRACTOR.save_pretrained(folder)
    return network


def features(clips):
    return EXTRACTOR(list(clips.numpy()), sampling_rate=16_000, return_tensors="pt")


@pytest.fixture
def classifier(tmp_path):
    return save(
        tmp_path / "net", transformers.Wav2Vec2ForSequenceClassification, id2label={0: "no", 1: "yes"}
    )


def test_a_classifier_brings_its_labels_rate_and_scores(classifier, write_spec, clips):
    model = open_model(write_spec("{huggingface: net, device: cpu}"))
    assert (model.labels, model.sample_rate) == (["no", "yes"], 16_000)
    torch.testing.assert_close(model(clips), classifier(**features(clips)).logits)
    model.try_out([Audio(clips[0].numpy(), 16_000)])
    assert (model.heard_samples, model.spec.is_identified) == (None, True)
    assert not write_spec("{huggingface: net, trust: true}").is_identified


@pytest.mark.filterwarnings("ignore:At least one mel filter")
def test_an_extractor_that_keeps_128_frames_hears_only_those(tmp_path, write_spec):
    sizes = {key: value for key, value in TINY.items() if "conv" not in key}
    network = transformers.ASTForAudioClassification(transformers.ASTConfig(max_length=128, **sizes))
    network.save_pretrained(tmp_path / "net")
    transformers.ASTFeatureExtractor(max_length=128).save_pretrained(tmp_path / "net")
    # Frames are 400 samples long and 160 apart, and their window ends in a zero.
    assert open_model(write_spec("huggingface: net")).heard_samples == pytest.approx(127 * 160 + 400, abs=2)


def test_a_whisper_classifier_hears_one_chunk(tmp_path, write_spec):
    sizes = {"d_model": 12, "encoder_layers": 1, "encoder_ffn_dim": 8, "max_source_positions": 100}
    network = transformers.WhisperForAudioClassification(transformers.WhisperConfig(**sizes))
    network.save_pretrained(tmp_path / "net")
    transformers.WhisperFeatureExtractor(chunk_length=2).save_pretrained(tmp_path / "net")
    assert open_model(write_spec("huggingface: net")).heard_samples == pytest.approx(32_000, abs=2)


@pytest.mark.parametrize(
    ("file", "settings"),
    [
        ("custom_generate/generate.py", {}),
        ("adapter_config.json", {"base_model_name_or_path": "/absent"}),
        ("config.json", {"attn_implementation": "owner/kernel"}),
        ("config.json", {"attn_implementation": "flash_attention_2"}),
        ("config.json", {"_attn_implementation_internal": "owner/kernel"}),
        ("config.json", {"encoder": {"attn_implementation": {"": "owner/kernel"}}}),
        ("config.json", {"experts_implementation": "owner/kernel"}),
        ("config.json", {"quantization_config": {"quant_method": "mxfp4"}}),
        ("config.json", {"transformers_weights": "adapter_model.bin"}),
        ("config.4.0.0.json", {"attn_implementation": "owner/kernel"}),
        ("generation_config.json", {"custom_generate": "owner/decoder"}),
        ("model.safetensors.index.json", {"weight_map": {"w": "pytorch_model.bin"}}),
        ("model.safetensors.index.json", {"weight_map": {"w": "../other.safetensors"}}),
    ],
)
def test_what_could_run_code_needs_trust(file, settings, classifier, tmp_path, write_spec):
    path = tmp_path / "net" / file
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | settings))
    with pytest.raises(InputError, match="trust: true"):
        open_model(write_spec("huggingface: net"))


def test_sharded_weights_and_built_in_attention_need_no_trust(classifier, tmp_path, write_spec, clips):
    (tmp_path / "net" / "model.safetensors").unlink()
    classifier.save_pretrained(tmp_path / "net", max_shard_size="10KB")
    config = tmp_path / "net" / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"attn_implementation": "eager"}))
    assert (tmp_path / "net" / "model.safetensors.index.json").exists()
    assert open_model(write_spec("huggingface: net"))(clips).shape == (7, 2)


def test_a_name_on_the_hub_is_found_in_the_cache(classifier, tmp_path, write_spec, clips, monkeypatch):
    commit = "0" * 40
    shutil.copytree(tmp_path / "net", tmp_path / "hub" / "models--owner--net" / "snapshots" / commit)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert open_model(write_spec(f"{{huggingface: owner/net, revision: '{commit}'}}"))(clips).shape == (7, 2)
    with pytest.raises(InputError, match="did not give it"):
        open_model(write_spec("huggingface: owner/other"))


def test_the_key_follows_the_weights(classifier, tmp_path, write_spec):
    spec = write_spec("huggingface: net")
    before = spec.key()
    classifier.classifier.bias.data += 1
    classifier.save_pretrained(tmp_path / "net")
    assert spec.key() != before


def test_pickled_weights_need_trust(classifier, tmp_path, write_spec, clips):
    (tmp_path / "net" / "model.safetensors").unlink()
    torch.save(classifier.state_dict(), tmp_path / "net" / "pytorch_model.bin")
    with pytest.raises(InputError, match="trust: true"):
        open_model(write_spec("huggingface: net"))
    assert open_model(write_spec("{huggingface: net, trust: true}"))(clips).shape == (7, 2)


def test_speech_to_text_transcribes_and_is_no_classifier(tmp_path, write_spec, clips):
    network = save(tmp_path / "net", transformers.Wav2Vec2ForCTC, vocab_size=6)
    vocabulary = tmp_path / "vocab.json"
    vocabulary.write_text(json.dumps({token: index for index, token in enumerate(["<pad>", "|", *"ABCD"])}))
    tokenizer = transformers.Wav2Vec2CTCTokenizer(vocabulary)
    tokenizer.save_pretrained(tmp_path / "net")
    expected = tokenizer.batch_decode(network(**features(clips)).logits.argmax(-1))
    assert open_model(write_spec("{huggingface: net, transcribe: {}, device: cpu}"))(clips) == expected
    with pytest.raises(InputError, match="not trained for this task"):
        open_model(write_spec("huggingface: net"))
