"""What `results.json` says of how a run was made, so that it can be made again."""

import platform
from importlib import metadata

from harness.io.storage import code_key, file_digest
from harness.io.yaml import describe
from harness.plan import Plan
from harness.results import Provenance
from harness.run.record import Recorded
from harness.run.targets import ModelFacts

LIBRARIES = ("ota-harness", "torch", "numpy", "scipy", "scikit-learn", "av", "soxr", "pyroomacoustics")


def provenance(plan: Plan, recorded: Recorded, facts: dict[str, ModelFacts]) -> Provenance:
    session = plan.session
    return Provenance(
        session=plan.path.name,
        session_digest=file_digest(plan.path),
        seed=session.seed,
        versions={name: metadata.version(name) for name in LIBRARIES}
        | {"python": platform.python_version(), "step source": code_key("step")},
        platform=f"{platform.system()} {platform.machine()}",
        playback_gain_db=session.playback.gain_db,
        models={
            name: target.model.settings()
            | facts[name].model_dump(include={"key", "sample_rate", "device"}, exclude_defaults=True)
            for name, target in session.targets.items()
        },
        attacks={name: describe(target.attacks) for name, target in session.targets.items()},
        detectors={name: detector.settings() for name, detector in session.detectors.items()},
        recorders=recorded.recorders,
        loudspeaker=describe(session.loudspeaker),
        takes=recorded.takes,
    )
