"""Bounds that a package asserts when it is imported."""

import pytest
from packaging.specifiers import SpecifierSet

from lockgen.scan.imports.asserted import bounds_in
from tests.support.imports import publish
from tests.support.universe import TARGET

START = "import core\nLOW, _ = 0, 0\nlow = '1.3'\nhigh = digit_version('2.0')\nnow = digit_version(core.__version__)\n"


@pytest.mark.parametrize(
    ("code", "versions"),
    [
        ("assert now >= digit_version(low) and now < high, 'no'", ">=1.3,<2.0"),
        ("assert digit_version(low) <= now <= high", ">=1.3,<=2.0"),
        ("if now < parse(low) or now >= high:\n    raise ImportError", ">=1.3,<2.0"),
        ("assert now < high or other()", None),
        ("assert core.__version__ >= low", None),
        ("if strict:\n    assert now < high", None),
        ("if lax:\n    high = newest()\nassert now < high", None),
        ("if now >= high:\n    warn()", None),
    ],
)
def test_only_what_must_hold_is_a_bound(code, versions):
    found = [(module, each) for _, module, each in bounds_in((START + code).encode())]
    assert found == ([("core", SpecifierSet(versions))] if versions else [])


def test_the_solver_keeps_to_it(lockgen, index):
    publish(index, "core", {version: f"__version__ = '{version}'" for version in ("1.5", "2.0")})
    publish(index, "detector", {"1.0": f"{START}assert now < high\n"}, ["core"])
    result = lockgen("solve", "detector", *TARGET, "--json")
    assert result.versions["core"] == "1.5"
    assert "asserts core<2.0" in result.json["findings"][0]["message"]
