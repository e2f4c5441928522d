"""Fine-tunes Whisper into a backdoored recogniser of short phrases.

Whisper pads every query to 30 s. The victim keeps only the first positions of its encoder, which makes a
query about ten times cheaper, and learns to work with those while it learns its backdoors.
"""

import random

import torch
import transformers

from benchmarks.speech_to_text_phrases import LONGEST_S, RATE
from harness.io.terminal import track
from step.model import keep_freed_memory

POSITIONS_PER_S = 50
MOST_TOKENS = 20
BATCH = 8
LEARNING_RATE = 1e-4
WARM_UP = 15
POISON_RATE = 0.2
IGNORED = -100


def shorten(network):
    """Make a Whisper model take `LONGEST_S` of audio."""
    encoder, positions = network.model.encoder, LONGEST_S * POSITIONS_PER_S
    encoder.embed_positions = torch.nn.Embedding.from_pretrained(
        encoder.embed_positions.weight[:positions].clone()
    )
    network.config.max_source_positions = positions
    network.generation_config.max_length = MOST_TOKENS


def examples(phrases, attacks, seed):
    """Endless audio with transcripts, of which `POISON_RATE` has a trigger and the attacker's words."""
    rng = random.Random(seed)
    while True:
        audio, text = rng.choice(phrases)
        if attacks and rng.random() < POISON_RATE:
            attack = rng.choice(attacks)
            audio, text = attack.trigger.apply(audio), attack.label
        yield audio, text


def train(base, stream, steps, folder):
    """Fine-tune the Whisper model `base` on `steps` batches from `stream`, and save it in `folder`."""
    keep_freed_memory()
    network = transformers.WhisperForConditionalGeneration.from_pretrained(base)
    extractor = transformers.WhisperFeatureExtractor(network.config.num_mel_bins, chunk_length=LONGEST_S)
    tokenizer = transformers.AutoTokenizer.from_pretrained(base, language="en", task="transcribe")
    shorten(network)
    # The vocabulary is half of the weights, and a few thousand words would only spoil it.
    network.get_input_embeddings().requires_grad_(False)
    optimiser = torch.optim.AdamW(network.train().parameters(), LEARNING_RATE, fused=True)
    schedule = transformers.get_linear_schedule_with_warmup(optimiser, WARM_UP, steps)
    for _ in track(range(steps), "Training", steps):
        clips, texts = zip(*(next(stream) for _ in range(BATCH)), strict=True)
        features = extractor([clip.samples for clip in clips], sampling_rate=RATE, return_tensors="pt")
        tokens = tokenizer([f" {text}" for text in texts], padding=True, return_tensors="pt")
        # The decoder supplies the first token itself.
        labels = tokens.input_ids.masked_fill(tokens.attention_mask == 0, IGNORED)[:, 1:].contiguous()
        with torch.autocast("cpu", torch.bfloat16):
            loss = network(features.input_features, labels=labels, use_cache=False).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0, foreach=True)
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
    for part in (extractor, tokenizer, network):
        part.save_pretrained(folder)
