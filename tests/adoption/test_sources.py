"""Sources in an adopted project, and the project's own code."""

import subprocess
from pathlib import Path

import tomli
from uv import find_uv_bin

from tests.support.imports import publish_hub
from tests.support.repositories import write_files
from tests.support.world import MINOR, World

PROJECT = '[project]\nname = "lab"\nversion = "1"\ndependencies = ["torch==2.5.1", "ext", "plain", "careless", "hub"]\n'


def test_an_extension_is_built_for_the_locked_torch_and_again_when_that_moves(
    tmp_path, index, server, monkeypatch, cache_dir
):
    (cache_dir / "conda").unlink()
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", server.root)
    monkeypatch.setenv("LOCKGEN_MIRROR", f"{server.root}={server.root}/")
    world = World(tmp_path, index, server)
    world.add_extension()
    publish_hub(index)
    index.add("pyyaml", "1.0", files={"yaml/__init__.py": ""})
    for name, imports in (("plain", ""), ("careless", "import yaml\n")):
        setup = f"{imports}from setuptools import setup\nsetup(name='{name}', version='1.0', packages=['{name}'])\n"
        index.add_sdist(name, "1.0", files={"setup.py": setup})
    write_files(Path(), {"pyproject.toml": PROJECT, "lab/__init__.py": "from hub import fetch\n"})
    world.call("adopt", "--python", MINOR, "--gpu", "A100", "--driver", "550")
    settings = tomli.loads(Path("pyproject.toml").read_text())["tool"]["uv"]
    assert settings["extra-build-dependencies"].keys() == {"ext", "careless"}

    def loaded():
        code = "import ext, careless, lab; print(ext.BUILT_FOR)"
        return subprocess.check_output([".venv/bin/python", "-c", code], text=True).strip()

    subprocess.run([find_uv_bin(), "sync", "--locked"], check=True)
    assert loaded() == "2.5.1"
    world.call("add", "torch==2.6.0")
    after = tomli.loads(Path("pyproject.toml").read_text())["tool"]["uv"]
    assert "index" not in after
    for each in (settings, after):
        assert "hub<6.0" in each["constraint-dependencies"]
    world.call("create")
    assert loaded() == "2.6.0"
