"""Places on a session's grid, which the session makes and `results.json` stores."""

from pydantic import BaseModel

SEED = "seed"

Place = dict[str, float | str]
"""A value on each axis of the grid."""


class Variant(BaseModel):
    """An attack that the grid made by changing the trigger of another."""

    of: str
    """The attack as the session names it."""
    place: Place
