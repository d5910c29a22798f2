import os
import tempfile
from functools import partial
from pathlib import Path

import click

from tests.bench import r1v
from tests.bench.growth import growth

PARTS = {
    "lock": r1v.lock,
    "conda-lock": partial(r1v.lock, with_conda_lock=True),
    "create": r1v.create,
    "check": r1v.check,
    "refusal": r1v.refusal,
    "growth": growth,
}


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option("--rounds", default=3, show_default=True)
def main(parts, rounds):
    """Print the median, the range and the peak memory of each command, and whether each bar is met."""
    os.environ.update(LOCKGEN_REGISTRIES_ONLY="1", UV_PYTHON_DOWNLOADS="never")
    for name in parts or [name for name in PARTS if name != "lock"]:
        print(f"\n== {name}", flush=True)
        with tempfile.TemporaryDirectory(prefix="lockgen-bench-") as work:
            PARTS[name](Path(work), rounds)


main()
