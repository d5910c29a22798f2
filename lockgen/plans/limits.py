"""How much of a plan lockgen reads. Each limit is far above real use; docs/check.md lists them."""

from lockgen.model.errors import BadInput
from lockgen.plans.words import Place

FILE_BYTES = 2**20
VALUE_CHARACTERS = 1_000_000
DEPTH = 32
"""Scripts, functions, includes and substitutions inside one another."""
LOOP_TURNS = 1_000
COMMANDS = 50_000
INSTALLS = 500
PATHS = 32
"""Ways through conditions that cannot be decided."""


class OverLimit(BadInput):
    def __init__(self, limit: int, what: str, place: Place) -> None:
        super().__init__(f"the plan is over the limit of {limit:,} {what}", file=place.file, line=place.line)
