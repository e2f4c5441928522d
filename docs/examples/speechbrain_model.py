"""A SpeechBrain classifier, for `model: {python: speechbrain_model.py:load, sample_rate: 16000}`."""

from speechbrain.inference.classifiers import EncoderClassifier


def load(source="speechbrain/google_speech_command_xvector", device="cpu"):
    classifier = EncoderClassifier.from_hparams(source=source, run_opts={"device": device})

    def predict(clips):
        _scores, _best_scores, _indices, labels = classifier.classify_batch(clips)
        return labels

    return predict
