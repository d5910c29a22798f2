"""Has the released lockgen write the files in `data/`. pytest runs this only when it is named."""

import shutil

import pytest

from tests.released import environments
from tests.released.snapshots import DATA, RECORDING
from tests.released.world import IMAGE, REPOSITORIES, TARGET, WHEELS

pytestmark = pytest.mark.skipif(not RECORDING, reason="RECORD_WITH does not name the released lockgen's Python")

CONDA = '\n[conda]\nrequires = ["codec"]\n'
BUILD = '\n[build.kernels]\nenv = { KERNELS_FAST = "1" }\nrequires = ["models"]\n'
SOURCES = (
    *("server==1.0", "kernels", "codec", "./projects/plain", "-e", "./projects/mine"),
    f"far @ {WHEELS}/far-1.0-py3-none-any.whl",
    f"trainer @ git+{REPOSITORIES}/trainer@main#subdirectory=python",
)
SPECS = {
    "sources": ([*SOURCES, *TARGET, "--as-of", "2025-01-01"], CONDA),
    "variant": (["torch==2.8.0", *TARGET], ""),
    "layer": (
        [
            "kernels",
            "models",
            f"far @ {WHEELS}/far-1.0-py3-none-any.whl",
            "--base",
            IMAGE,
            "--gpu",
            "H100",
            "--driver",
            "550",
        ],
        "",
    ),
    "compiled": (["server==2.0", "kernels", *TARGET], CONDA + BUILD),
}
"""The arguments of `init`, and the tables that it has no flag for."""


@pytest.mark.parametrize("name", SPECS)
def test_record_a_spec_and_its_lock(world, name):
    world.add_projects()
    arguments, tables = SPECS[name]
    world.run("init", name, *arguments)
    folder = world.root / "envs" / name
    with (folder / "env.toml").open("a") as spec:
        spec.write(tables)
    world.run("lock", name)
    (DATA / "envs" / name).mkdir(parents=True, exist_ok=True)
    for file in ("env.toml", "lockgen.lock"):
        shutil.copy(folder / file, DATA / "envs" / name)


@pytest.mark.parametrize("name", environments.CREATE_FLAGS)
def test_record_an_environment(world, name):
    world.copy(name)
    world.run("create", name, "--prefix", world.prefix, *environments.CREATE_FLAGS[name])
    environments.record(world, name)


def test_record_a_bundle(world):
    world.copy("compiled")
    world.run("bundle", "compiled", "bundle")
    shutil.copy("bundle/bundle.json", DATA)
