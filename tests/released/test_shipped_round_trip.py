"""The one test here that imports a private module: when the lock's reader and writer move, move this import."""

from pathlib import Path

import pytest

from lockgen.formats.lock_format import parse_lock, render_lock

ROOT = Path(__file__).parents[2]
LOCKS = [
    *(f"envs/{name}" for name in ("axolotl", "demo", "ngc-sft", "r1v")),
    *(f"tests/released/data/envs/{name}" for name in ("compiled", "layer", "sources", "variant")),
]


@pytest.mark.parametrize("folder", LOCKS)
def test_a_lock_is_written_as_it_was_read(folder):
    text = (ROOT / folder / "lockgen.lock").read_bytes().decode()
    assert render_lock(parse_lock(text)) == text
