"""What each of the report's tables holds."""

from collections.abc import Sequence

from harness.report.table import Cell, Mean, Number, Table
from harness.results import Health, Results, Row, wording
from harness.results.grid import SeedRow
from harness.rig.kinds import DIGITAL

PLACE_KEYS = ("target", "condition", "detector", "attack")
RATES = ("attack_success", "detection", "undetected", "false_alarm", "clean_accuracy", "accidental")
NUMBER_FORMATS = {"auroc": ".3f", "eer": ".1%", "word_error_rate": ".1%"}


def names(results: Results, row: Row, keys: Sequence[str]) -> dict[str, Cell]:
    """The cells that say which row this is. A detector comes with its method, and with what it read."""
    cells: dict[str, Cell] = {}
    for key in keys:
        if key != "detector":
            cells[key.capitalize()] = getattr(row, key) or ""
        elif row.detector:
            cells |= {"Detector": row.detector, "Method": wording.method(results, row)}
            cells["Reads"] = wording.reads([row])
        elif any(each.detector for each in results.rows):
            cells |= dict.fromkeys(["Detector", "Method", "Reads"], "")
    return cells


def rates(results: Results, rows: Sequence[Row], keys: Sequence[str]) -> Table:
    """Every figure that applies to `rows`, after a column for each of `keys`."""
    metrics = wording.measured(rows, [*RATES, *wording.WAKE_METRICS])
    numbers, has_detector = wording.measured(rows, list(NUMBER_FORMATS)), any(row.detector for row in rows)
    lines = []
    for row in rows:
        line = names(results, row, keys) | {wording.TITLES[name]: getattr(row, name) for name in metrics}
        line |= {wording.TITLES[name]: Number(getattr(row, name), NUMBER_FORMATS[name]) for name in numbers}
        if has_detector:
            line["Queries"] = Number(row.mean_queries, ".1f")
        lines.append(line | {"Lost": Number(row.damaged + row.missing, "d")})
    return Table("results", lines)


def wakes(results: Results) -> Table:
    """A wake word's latency, and its false rejects at the threshold that allows few false accepts."""
    groups = wording.grouped([row for row in results.rows if row.wake_rule], ["target"])
    # These figures are the same under every attack and detector.
    rows = [row for group in groups for row in wording.device_tables(group)[0]]
    keys = [*wording.varying(rows, ["target", "condition"]), "recorder"]
    lines = []
    for row in rows:
        line, latency, point = names(results, row, keys), row.latency, row.operating_point
        if any(each.latency for each in rows):
            line["Latency, median (s)"] = Number(latency.median_s if latency else None, ".2f")
            line["Latency, 90th percentile (s)"] = Number(latency.p90_s if latency else None, ".2f")
            line["Wakes timed"] = Number(latency.n if latency else 0, "d")
        if any(each.operating_point for each in rows):
            line["Allowed an hour"] = Number(point.allowed_per_hour if point else None, ".3g")
            line["Threshold there"] = Number(point.threshold if point else None, ".3g")
            line["False rejects there"] = point.false_reject if point else None
        lines.append(line)
    return Table("wakes", [line for line in lines if len(line) > len(keys)])


def seeds_by_device(results: Results) -> list[tuple[Row, Table]]:
    """The mean and spread of each figure over the seeds of a grid.

    There is a table for each target, attack and detector, with one of their rows to name it by.
    """
    examples = {(row.target, row.attack, row.detector): row for row in results.rows}
    metrics = wording.measured(results.rows, [*RATES[:5], *wording.WAKE_METRICS, *NUMBER_FORMATS])
    places = [*wording.varying(results.over_seeds, ["condition"]), "recorder"]

    def line(row: SeedRow) -> dict[str, Cell]:
        return {key.capitalize(): getattr(row, key) for key in places} | {
            wording.TITLES[name]: Mean(row.figures[name], name) if name in row.figures else None
            for name in metrics
        }

    return [
        (examples[rows[0].target, rows[0].attack, rows[0].detector], Table("seeds", list(map(line, rows))))
        for rows in wording.device_tables(results.over_seeds)
    ]


def seeds(results: Results) -> Table:
    """The tables of `seeds_by_device` as one."""
    rows = results.over_seeds
    keys = [*wording.varying(rows, ["target"]), *["attack"] * any(row.attack for row in rows), "detector"]
    tables = seeds_by_device(results)
    return Table("seeds", [names(results, row, keys) | line for row, table in tables for line in table.rows])


def calibration(results: Results) -> Table:
    """Each row under its own calibration, and under the one that was fitted on digital clips."""
    rows = [row for row in results.rows if row.recorder != DIGITAL and row.digital_calibration]
    keys = [*wording.varying(rows, ["target", "attack", "condition"]), "detector", "recorder"]
    metrics = wording.measured(rows, ["detection", "false_alarm"])
    lines = []
    for row in rows:
        line = names(results, row, keys) | {"Calibrated on": str(row.calibrated_on)}
        for metric in metrics:
            line[f"{wording.TITLES[metric]}, own"] = getattr(row, metric)
            line[f"{wording.TITLES[metric]}, digital"] = getattr(row.digital_calibration, metric)
        lines.append(line)
    return Table("calibration", lines)


def labels(results: Results) -> Table:
    """Accuracy and false alarms by true label. The worst come first, so that a long table shows them."""
    keys = wording.varying(results.labels, ["target", "condition", "detector"])
    metrics = ["clean_accuracy", *["false_alarm"] * any(row.detector for row in results.labels)]
    groups = wording.grouped(results.labels, ["target", "detector"])
    ordered = sorted(
        (row for group in groups for row in wording.digital_once(group)),
        key=lambda row: (-(row.false_alarm.low or 0), row.clean_accuracy.high, row.label),
    )
    lines = [
        {key.capitalize(): getattr(row, key) or "" for key in (*keys, "recorder", "label")}
        | {wording.TITLES[metric]: getattr(row, metric) for metric in metrics}
        for row in ordered
    ]
    return Table("labels", lines)


def twins(results: Results) -> Table:
    """Each twin, which is a simulation of a measured recorder, beside the recorder that it simulates."""
    rows = {(wording.row_name(row, PLACE_KEYS), row.recorder): row for row in results.rows}
    keys = [*wording.varying(results.rows, ["target", "condition", "attack"]), "detector"]
    lines = []
    for (place, recorder), twin in rows.items():
        original = results.provenance.recorders[recorder].twin_of
        room = rows.get((place, original or ""))
        for metric in (*wording.MAIN_RATES, "false_reject") if room else ():
            real, replayed = getattr(room, metric), getattr(twin, metric)
            if real and replayed and real.n and replayed.n:
                inside = "yes" if real.low <= replayed.rate <= real.high else "no"
                lines.append(
                    names(results, twin, keys)
                    | {"Recorder": str(original), "Its twin": recorder, "Figure": wording.TITLES[metric]}
                    | {"Room": real, "Twin": replayed, "Twin in the room's interval": inside}
                )
    return Table("twins", lines)


def health(results: Results) -> Table:
    """Recordings with faults come first, so that a long table still shows them."""
    several = len({heard.condition for heard in results.health if heard.condition}) > 1
    ordered = sorted(
        results.health,
        key=lambda heard: not (heard.faults or heard.damaged or heard.no_air or not heard.take),
    )
    return Table("health", [_health_line(heard, several) for heard in ordered])


def _health_line(heard: Health, with_condition: bool) -> dict[str, Cell]:
    return {
        "Recorder": heard.recorder,
        **({"Condition": heard.condition or ""} if with_condition else {}),
        "Recording": heard.recording.rpartition("/")[2],
        "Take": heard.take or "matches no take",
        "OK": Number(heard.ok, "d"),
        "Damaged": Number(heard.damaged, "d"),
        "SNR (dB)": Number(heard.snr_db, ".1f", heard.limits.get("snr_db")),
        "Level (dB)": Number(heard.level_db, "+z.1f"),
        "Drift (ppm)": Number(heard.drift_ppm, "+z.0f", heard.limits.get("drift_ppm")),
        "Bandwidth (Hz)": Number(heard.bandwidth_hz, ",.0f", heard.limits.get("bandwidth_hz")),
        "Clipped": Number(heard.clipped_share, ".2%"),
        "Polarity": Number(heard.polarity, "+d"),
        "Faults": wording.listing(["went through no air"] * heard.no_air + heard.faults),
    }
