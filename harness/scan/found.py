"""`found.yaml`: the scanned session, with the findings in place of its attacks."""

import os
from pathlib import Path
from typing import Any

import yaml

from harness.config.grid import is_attack_axis
from harness.config.session import Session
from harness.config.targets import TargetSpec
from harness.io.clips import list_clips
from harness.io.storage import slug
from harness.io.yaml import Unquoted, describe
from harness.plan.labels import labelling_for
from harness.scan.records import Scan
from harness.triggers import Trigger
from step.threshold import min_reference

HEADER = """\
# Written by `harness scan`: the scanned session, with the scan's findings as its attacks.
# `harness run` on this file shows whether they survive the air, and whether the detectors catch them.
"""
REPLACED = ("reference", "clean", "attacks")


def trigger_settings(trigger: Trigger, folder: Path) -> dict[str, Any]:
    """A trigger as a session in `folder` would name it."""

    def kind_first(value: Any) -> Any:
        if isinstance(value, list):
            return [kind_first(item) for item in value]
        if not isinstance(value, dict):
            return value
        keys = sorted(value, key=lambda key: key != "kind")
        return {f"{key:g}" if isinstance(key, float) else key: kind_first(value[key]) for key in keys}

    return kind_first(describe(trigger, lambda path: _relative(path, folder)))


def found_session(
    written: dict[str, Any], session: Session, scan: Scan, base: Path, out: Path
) -> tuple[str, list[str]]:
    """The text of `found.yaml`, and notes on what it could not carry over.

    Args:
        written: the scanned session as it was typed, so that each `${NAME}` stays a template.
        session: the same, validated.
        scan: the finished scan.
        base: where the session's relative paths start.
        out: the folder that the file is for.
    """
    found: dict[str, Any] = {"folder": _relative(base, out)} | {
        key: value for key, value in written.items() if key not in ("folder", "expect")
    }
    if "grid" in found:
        # The axes that varied the session's own attacks do not apply to the findings.
        found["grid"] = {
            axis: values for axis, values in (found["grid"] or {}).items() if not is_attack_axis(axis)
        }
    rates = [detector.false_alarm_rate for detector in session.detectors.values()]
    found["targets"] = {
        name: {key: value for key, value in written["targets"][name].items() if key not in REPLACED}
        | _clips(written["targets"][name], spec, min_reference(min(rates)) if rates else 0)
        | {"attacks": _attacks(scan, name)}
        for name, spec in session.targets.items()
    }
    lacking = [name for name, target in found["targets"].items() if "reference" not in target and rates]
    if lacking:
        # A run refuses detectors that are named, if a target has no reference.
        found.pop("detectors", None)
    notes = [
        f"found.yaml runs no detector on {name}, which has too few reference clips for one."
        for name in lacking
    ]
    text = yaml.dump(
        found, Dumper=_Dumper, sort_keys=False, default_flow_style=None, allow_unicode=True, width=110
    )
    return HEADER + text, notes


def _attacks(scan: Scan, target: str) -> dict[str, Any]:
    return {
        f"found-{number}-{slug(finding.label)}": {"label": finding.label, "trigger": finding.trigger}
        for number, finding in enumerate(scan.targets[target].findings, 1)
    }


def _clips(written: dict[str, Any], spec: TargetSpec, least_reference: int) -> dict[str, Any]:
    """Unlike a scan, a run needs clean clips, and enough others as its detectors' reference."""
    if spec.reference is None:
        return {"clean": written["clean"]}
    reference = written["reference"]
    listed = len(list_clips(spec.reference.clips, labelling_for(spec.model, spec.label_from)))
    count = min(spec.reference.count or listed, listed)
    clean = written["clean"] if spec.clean else reference
    if (spec.clean or spec.reference).clips == spec.reference.clips and count == listed:
        count = listed // 2
        reference = {"clips": reference if isinstance(reference, str) else reference["clips"], "count": count}
    if not spec.clean and not isinstance(clean, str):
        clean = clean["clips"]
    return {"reference": reference, "clean": clean} if count >= max(least_reference, 1) else {"clean": clean}


def _relative(path: Path, folder: Path) -> str:
    # On Windows, no relative path leads to another drive.
    return (Path(os.path.relpath(path, folder)) if path.anchor == folder.anchor else path).as_posix()


class _Dumper(yaml.SafeDumper):
    """Writes a value that was typed without quotes in the same way, so that it is read as the same type."""

    def represent_unquoted(self, text: Unquoted) -> yaml.Node:
        return self.represent_scalar(self.resolve(yaml.ScalarNode, text, (True, False)), str(text))

    def ignore_aliases(self, data: Any) -> bool:
        return True


_Dumper.add_representer(Unquoted, _Dumper.represent_unquoted)
