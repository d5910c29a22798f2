"""A loopback index of little torches, and of extensions that really load on some of them."""

import os

import pytest

from tests.support.elves import ALWAYS, OLD_ABI, SINCE_26, LittleEnvironment, extension, torch_files
from tests.support.wheels import LINUX

TORCHES = {"2.5.1": (ALWAYS, OLD_ABI), "2.6.0": (ALWAYS, OLD_ABI, SINCE_26)}
RELEASES = {
    ("torch", "2.5.1"): (torch_files("2.5.1", *TORCHES["2.5.1"]), ["runtime==1"]),
    ("torch", "2.6.0"): (torch_files("2.6.0", *TORCHES["2.6.0"]), ["runtime==2"]),
    ("ops", "1.0"): ({"ops/_C.so": extension(ALWAYS)}, ["torch==2.5.1"]),
    ("ops", "2.0"): ({"ops/_C.so": extension(SINCE_26)}, ["torch==2.6.0"]),
    ("newer", "1.0"): ({"newer/_C.so": extension(SINCE_26)}, ["torch"]),
    ("server", "1.0"): (None, ["torch==2.5.1"]),
    ("server", "2.0"): (None, ["torch==2.6.0"]),
    ("runtime", "1"): (None, []),
    ("runtime", "2"): (None, []),
    ("tool", "1.0"): (None, ["plug; extra == 'more'"]),
    ("tool", "2.0"): (None, ["plug; extra == 'more'"]),
    ("plug", "1.0"): (None, []),
}


class Environment(LittleEnvironment):
    def force(self, *releases):
        for release in releases:
            name, version = release.split()
            files, requires = RELEASES[name, version]
            self.add(name, version, files, requires, tag=LINUX if files else "py3-none-any")

    @property
    def versions(self):
        return dict(info.stem.split("-") for info in self.site.glob("*.dist-info"))

    @property
    def files(self):
        return {path: path.lstat().st_mtime_ns for path in self.prefix.rglob("*")}


@pytest.fixture
def env(tmp_path, index, monkeypatch):
    """It has torch 2.5.1, and is the active environment."""
    for (name, version), (files, requires) in RELEASES.items():
        index.add(name, version, requires, files=files, tag=LINUX if files else "py3-none-any")
    for name in ("LD_LIBRARY_PATH", "PYTHONPATH", "CUDA_HOME", "CUDA_PATH"):
        monkeypatch.delenv(name, raising=False)
    # Stand in for this machine's own, whatever it has.
    (tools := tmp_path / "tools").mkdir()
    for name in ("nvidia-smi", "nvcc"):
        (tools / name).write_text("#!/bin/sh\n")
        (tools / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tools), prepend=os.pathsep)
    environment = Environment(tmp_path / "my env")
    environment.force("torch 2.5.1", "runtime 1")
    monkeypatch.setenv("VIRTUAL_ENV", str(environment.prefix))
    return environment
