"""A spec that takes a package from each kind of source, on loopback."""

import hashlib
import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.catalogue import shipped_catalogue_once  # noqa: F401
from tests.support.repositories import commit, write_files
from tests.support.wheels import LINUX, make_wheel
from tests.support.world import World

SETUP = "from setuptools import setup\nsetup(name={0!r}, version='0.1', py_modules=[{0!r}], install_requires=['alpha'])"
EVERYTHING = {
    "alpha": "1.0",
    "archive": "1.0",
    "checkout": "0.1",
    "labelled": "1.0",
    "paired": "2.5.1",
    "plain": "1.0",
    "torch": "2.5.1",
    "trainer": "0.1",
}


class Mixed(World):
    def __init__(self, root, index, server):
        super().__init__(root, index, server)
        index.add_real("setuptools")
        self.channel.add("libstdcxx-ng", "14.1")
        index.add_sdist("plain", "1.0", ["alpha<2"])
        index.add_sdist("alpha", "1.0")
        wheel = make_wheel("labelled", "1.0", ["alpha"], tag=LINUX, label="cu12")
        self.wheel_url = server.put(f"/releases/{wheel[0]}", wheel[1])
        self.wheel_hash = hashlib.sha256(wheel[1]).hexdigest()
        self.commit = commit(root / "repo", {"py/setup.py": SETUP.format("checkout"), "py/checkout.py": ""})
        write_files(root / "my src", {"setup.py": SETUP.format("trainer"), "trainer.py": ""})
        name, content = make_wheel("archive", "1.0")
        (root / name).write_bytes(content)
        self.downloaded = ["paired==2.5.1", "plain", f"labelled @ {self.wheel_url}"]
        self.checked_out = [f"git+{(root / 'repo').as_uri()}@main#subdirectory=py"]
        self.local = ["-e ../../my src", f"../../{name}"]
        self.everything = EVERYTHING

    def solve(self, *requires, status=0, **options):
        self.write_spec(*(requires or [*self.downloaded, *self.checked_out, *self.local]), **options)
        return self.call("lock", "toy", "--json", status=status)

    def check(self, status=0):
        return self.call("lock", "toy", "--check", "--json", status=status)

    def files(self):
        return {file.name: file.read_text() for file in self.folder.iterdir() if file.is_file()}

    def without(self, *names):
        return {name: version for name, version in self.everything.items() if name not in names}

    @staticmethod
    def tool(*words, **options):
        """A stock tool."""
        done = subprocess.run(list(map(str, words)), capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def venv(self, name):
        self.tool(sys.executable, "-m", "venv", "--without-pip", name)
        return Path(name).absolute()

    def installed(self, prefix):
        """Less what conda's Python brings."""
        code = "import importlib.metadata as m, json; print(json.dumps({d.name: d.version for d in m.distributions()}))"
        found = json.loads(self.tool(prefix / "bin" / "python", "-Ic", code))
        return {name: found[name] for name in found.keys() - {"pip", "setuptools", "wheel", "packaging"}}


@pytest.fixture
def mixed(tmp_path, index, server, monkeypatch):
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", server.root)
    monkeypatch.setenv("LOCKGEN_MIRROR", f"{server.root}={server.root}")
    return Mixed(tmp_path, index, server)
