"""What `results.json` says of a grid: where each attack lies on it, and each figure's spread over seeds."""

from pydantic import BaseModel

from harness.io.places import SEED, Place, Variant

__all__ = ["SEED", "Place", "SeedRow", "Spread", "Variant"]


class Spread(BaseModel):
    """One figure under several seeds. Each seed counts once, since the same clips may recur under all."""

    values: list[float | None]
    """One for each seed. It is null where that seed has no clips to measure the figure on."""
    n: int
    """How many seeds have a value."""
    mean: float | None
    sd: float | None
    """The sample standard deviation. It is null for fewer than two values."""
    min: float | None
    max: float | None


class SeedRow(BaseModel):
    """The rows that differ only in their seed."""

    target: str
    condition: str
    """The condition's name without the seed."""
    recorder: str
    detector: str | None
    attack: str | None
    place: Place
    """On every axis but the seed, those of the trigger included."""
    seeds: list[int]
    conditions: list[str]
    """The condition of each seed's row."""
    figures: dict[str, Spread]
    """By the names that the figures have in a row."""
