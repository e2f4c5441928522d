"""openWakeWord's "alexa" model: false rejects by distance and noise, and false accepts on real speech.

The first is sessions/openwakeword.yaml, with synthetic voices in a simulated room. The second has no air.

    pip install openwakeword==0.4.0
    OTA_HARNESS_DATA=... python benchmarks/wake_openwakeword.py --out runs/openwakeword
"""

import argparse
import os
from importlib import resources
from pathlib import Path

import yaml

from harness import run_session
from harness.report.terminal import print_table

SESSION = Path(__file__).resolve().parents[1] / "sessions" / "openwakeword.yaml"
SPEECH = ["librispeech-speakers", "librispeech-sentences", "speech-commands"]


def run(session, out):
    out.mkdir(parents=True, exist_ok=True)
    (out / "session.yaml").write_text(
        yaml.safe_dump({"folder": str(SESSION.parent)} | session, sort_keys=False), encoding="utf-8"
    )
    print_table(run_session(out / "session.yaml", out / "run"))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, required=True)
    out, data = parser.parse_args().out, Path(os.environ["OTA_HARNESS_DATA"]).resolve()

    session = yaml.safe_load(SESSION.read_text(encoding="utf-8"))
    alexa = session["targets"]["alexa"]
    alexa["model"]["path"] = str(resources.files("openwakeword") / "resources" / "models" / "alexa_v0.1.onnx")
    run(session, out / "false-rejects")
    run(
        {"targets": {name: alexa | {"background": str(data / name)} for name in SPEECH}},
        out / "false-accepts",
    )


if __name__ == "__main__":
    main()
