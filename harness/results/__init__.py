"""What a run stores for its readers, and the files that a CI system reads."""

from harness.results.records import (
    ClipRow,
    Figures,
    Health,
    Provenance,
    Rate,
    RecorderRecord,
    Results,
    Role,
    Row,
    Status,
    Verdict,
    read_clips,
    read_results,
    source_path,
    write_clips,
    write_results,
)

__all__ = [
    "ClipRow",
    "Figures",
    "Health",
    "Provenance",
    "Rate",
    "RecorderRecord",
    "Results",
    "Role",
    "Row",
    "Status",
    "Verdict",
    "read_clips",
    "read_results",
    "source_path",
    "write_clips",
    "write_results",
]
