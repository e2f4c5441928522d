"""What a run makes of the files that phones send through their pages."""

from collections import Counter
from pathlib import Path

from harness.errors import InputError
from harness.plan import Plan
from harness.rig.browser.phone import UPLOADED
from harness.run.selection import Selection
from harness.takes import load_takes


def examine(takes_folder: Path, upload: Path) -> str:
    """What an upload holds, for the person who sent it. It shares no state, so any thread may call it."""
    from harness.align import align

    if not (takes := [take for take in load_takes(takes_folder) if not take.simulation_only]):
        return "It holds no take of this run, which has played none yet."
    try:
        alignment = align(upload, takes)
    except InputError as error:
        return str(error)
    whole = Counter(placement.take for placement in alignment.placements if placement.status == "ok")
    sizes = {take.name: len(take.slots) for take in takes}
    held = [
        f"{whole[found.take]} of the {sizes[found.take]} clips of {found.take}" for found in alignment.takes
    ]
    return f"It holds {', '.join(held) or 'no take of this run'}."


def are_enough(selection: Selection, plan: Plan) -> bool:
    """Whether uploads gave all that a further file could add to, and enough to finish the run.

    As with a file recorder, a person is then not asked to record again for a few damaged clips.
    """
    uploaded = {found.recording.path.name.startswith(UPLOADED) for found in selection.ok.values()} == {True}
    return uploaded and selection.lost <= selection.damaged.keys() and not selection.shortfall(plan)
