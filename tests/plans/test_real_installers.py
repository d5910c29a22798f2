"""The model ends with the versions that the real pip and uv end with."""

import os
import random
import shlex
import subprocess
import sys
import venv
from importlib.metadata import distributions

import pytest
from uv import find_uv_bin

NAMES = "abcde"
SEEDS = int(os.environ.get("PLAN_SEEDS", "3"))
INSTALLERS = {"pip": [sys.executable, "-m", "pip", "--python"], "uv pip": [find_uv_bin(), "pip"]}


def limit(rng):
    return rng.choice(["", "", "", "==1", "==2", "<3", ">=2"])


def fill(index, rng):
    """A package's releases share their needs, so every solver finds the same answer."""
    for position, name in enumerate(NAMES):
        requires = [other + limit(rng) for other in NAMES[position + 1 :] if rng.random() < 0.4]
        for version in "123":
            index.add(name, version, requires)


def random_step(rng):
    names = rng.sample(NAMES, rng.randint(1, 2))
    if rng.random() < 0.15:
        return ["uninstall", *names]
    flags = rng.choice([[], [], [], ["-U"], ["-U"], ["--no-deps"], ["--force-reinstall"], ["-U", "--no-deps"]])
    return ["install", *flags, *(name + limit(rng) for name in names)]


@pytest.mark.parametrize(
    ("tool", "seed"), [(tool, seed) for tool in INSTALLERS for seed in range(SEEDS if tool == "pip" else 2 * SEEDS)]
)
def test_final_versions_agree(tool, seed, index, checked, tmp_path):
    rng, prefix = random.Random(f"{tool} {seed}"), tmp_path / "real"
    fill(index, rng)
    venv.create(prefix, symlinks=True)
    steps = [random_step(rng) for _ in range(5)]
    failed = 0
    for step in steps:
        if tool == "pip":
            command = [*INSTALLERS[tool], prefix, *step, "-y" if step[0] == "uninstall" else "--no-compile"]
        else:
            command = [*INSTALLERS[tool], *step, "--python", prefix]
        failed += subprocess.run(command, capture_output=True).returncode != 0
    site = next(prefix.glob("lib/*/site-packages"))
    real = {each.name: each.version for each in distributions(path=[str(site)])}
    report = checked("".join(f"{tool} {shlex.join(step)}\n" for step in steps))
    assert {name: str(build.version) for name, build in report.stack.items()} == real, steps
    assert len([finding for finding in report.problems if finding.code == "no-solution"]) == failed
