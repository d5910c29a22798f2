"""Whatever has happened to a lock or its manifest, `check` gives a verdict or an error of its own.

DAMAGES=5000 widens the search.
"""

import os
import random
import traceback
from pathlib import Path

import pytest
import tomli
import tomlkit
import yaml

from lockgen.model.errors import LockgenError
from lockgen.plans.check import check
from lockgen.plans.plan import PlanOptions
from lockgen.report.findings import findings_of
from tests.plans.conftest import HINTS
from tests.support.project_files import SAMPLES, sample_files

DAMAGES = int(os.environ.get("DAMAGES", "9"))
DROPPED = object()
VALUES = (DROPPED, 7, True, "", "a [b", "x\0y", "http://[", "/", [], [7], [[]], {}, {"a": 7})


def swapped(data):
    """Each value in turn dropped, or replaced by one of another kind."""
    for key in data if isinstance(data, dict) else range(len(data)) if isinstance(data, list) else ():
        for value in (*VALUES, *swapped(data[key])):
            copy = data.copy()
            copy[key] = value
            if value is DROPPED:
                del copy[key]
            yield copy


def mangled(text, rng):
    at, lines = rng.randrange(len(text)), text.splitlines(keepends=True)
    line = rng.randrange(len(lines))
    return rng.choice(
        [
            text[:at],
            text[:at] + text[at + rng.randint(1, 9) :],
            text[:at] + rng.choice(["é", " ", "-", "%", "../", "=", "*", "<<<<<<< HEAD\n"]) + text[at:],
            "".join([*lines[:line], *lines[line + 1 :]]),
            "".join([*lines[: line + 1], *lines[line:]]),
        ]
    )


def damaged(name, text, rng):
    is_yaml = name in ("pixi.lock", "conda-lock.yml")
    load, dump = (yaml.safe_load, yaml.safe_dump) if is_yaml else (tomli.loads, tomlkit.dumps)
    swaps = list(swapped(load(text)))
    yield from map(dump, rng.sample(swaps, min(DAMAGES, len(swaps))))
    yield from (mangled(text, rng) for _ in range(min(DAMAGES, len(swaps)) // 3))


@pytest.mark.parametrize("tool", SAMPLES)
def test_damage_gives_no_traceback(tool, index, session):
    files, rng, crashes = sample_files(tool, index), random.Random(0), {}

    def checked(texts):
        for name, text in texts.items():
            Path(name).write_text(text)
        report = check(session, Path(name), PlanOptions(HINTS, import_check=False))
        findings_of(report)
        return report

    whole = checked(files)
    assert whole.status == 0 and "beta" in whole.stack, findings_of(whole)
    for name, text in files.items():
        for changed in damaged(name, text, rng):
            try:
                checked(files | {name: changed})
            except LockgenError as error:
                assert str(error)
            except Exception as error:
                frames = [each for each in traceback.extract_tb(error.__traceback__) if "/lockgen/" in each.filename]
                crashes.setdefault(f"{name}: {frames[-1].filename}:{frames[-1].lineno}", repr(error))
    assert not crashes, "\n".join(f"{place}: {error}" for place, error in crashes.items())


@pytest.mark.parametrize("command", [("check", "pyproject.toml"), ("adopt",)])
def test_a_name_that_uv_refuses_is_bad_input(command, index, lockgen):
    Path("pyproject.toml").write_text('[project]\nname = "my app!"\nversion = "1"\n')
    (error,) = lockgen(*command, "--json", status=2).errors
    assert (error["line"], error["fix"]) == (2, 'name = "my-app"')
