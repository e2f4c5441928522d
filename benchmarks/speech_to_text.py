"""Word error rate and false alarms of openai/whisper-tiny on LibriSpeech sentences, through a measured room.

Whisper pads each query to 30 s, which takes a CPU core about half a second, so the detector gets few queries.
With a GPU, try: --max-queries 33 --dtype float32

    OTA_HARNESS_DATA=... python benchmarks/speech_to_text.py --out runs/speech-to-text
"""

import argparse
import os
import random
from pathlib import Path

import yaml

from harness import run_session
from harness.io.tables import read_csv, write_csv
from harness.report.terminal import print_table


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--reference", type=int, default=40)
    parser.add_argument("--clean", type=int, default=60)
    parser.add_argument("--false-alarm-rate", type=float, default=0.05)
    parser.add_argument("--max-queries", type=int, default=6)
    parser.add_argument("--dtype", default="bfloat16")
    options = parser.parse_args()
    data = Path(os.environ["OTA_HARNESS_DATA"]).resolve()

    folder = data / "librispeech-sentences"
    sentences = [
        {"path": folder / row["path"], "label": row["text"]} for row in read_csv(folder / "clips.csv")
    ]
    random.Random(0).shuffle(sentences)
    write_csv(options.out / "reference.csv", ["path", "label"], sentences[: options.reference])
    write_csv(options.out / "clean.csv", ["path", "label"], sentences[options.reference :][: options.clean])
    model = {"huggingface": "openai/whisper-tiny", "dtype": options.dtype, "transcribe": {"language": "en"}}
    room = {"room": str(data / "rooms" / "meeting_0_0_3.flac"), "snr_db": 20}
    session = {
        "targets": {"whisper": {"model": model, "reference": "reference.csv", "clean": "clean.csv"}},
        "recorders": {"meeting-room": {"simulate": room}},
        "detectors": {
            "step": {"false_alarm_rate": options.false_alarm_rate, "max_queries": options.max_queries}
        },
    }
    (options.out / "session.yaml").write_text(yaml.safe_dump(session), encoding="utf-8")
    print_table(run_session(options.out / "session.yaml", options.out / "run"))


if __name__ == "__main__":
    main()
