"""Tiny transformers models with random weights, saved as the Hub stores them."""

import json

import pytest
import torch
import transformers

from harness.errors import InputError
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
