"""How much of a plan lockgen reads. Each limit is far above real use; docs/check.md lists them."""

from typing import NamedTuple

from lockgen.model.errors import BadInput
from lockgen.plans.words import Place


class Limit(NamedTuple):
    most: int
    what: str

    def check(self, count: int, place: Place) -> None:
        if count > self.most:
            raise self.error(place)

    def error(self, place: Place) -> BadInput:
        return place.bad_input(f"the plan is over the limit of {self.most:,} {self.what}")


FILE_BYTES = 2**20
NOTEBOOK_BYTES = 64 * 2**20
"""Most of a notebook is its outputs."""
VALUE = Limit(1_000_000, "characters in one value")
DEPTH = Limit(32, "scripts, functions, includes or variables inside one another")
LOOP_TURNS = Limit(1_000, "turns of one loop")
COMMANDS = Limit(50_000, "commands or requirements")
REQUIREMENTS = Limit(2_000, "different requirements in one step")
INSTALLS = Limit(500, "install steps")
PATHS = 32
"""Through conditions that cannot be decided."""
