"""A small universe to create environments in: a loopback index, a conda channel with a quick Python, and a spec."""

import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path

from click.testing import CliRunner
from packaging.version import Version

from lockgen.backends.conda.solve import solve_conda
from lockgen.cli.main import cli
from lockgen.formats.drift import inputs_of
from lockgen.formats.lock_format import render_lock
from lockgen.formats.spec_file import read_spec
from lockgen.model.build import Artifact
from lockgen.model.lock import Lock, Resolution
from lockgen.model.origin import Url
from lockgen.model.stack import Stack
from lockgen.session import Session
from lockgen.solver.locking.recipes import add_recipes
from tests.support.builds import add_build_tools
from tests.support.channel import ToyChannel
from tests.support.cli import LOCKGEN, Result
from tests.support.locks import changed
from tests.support.wheels import LINUX, make_wheel

MINOR = f"{sys.version_info.major}.{sys.version_info.minor}"
SITE = f"lib/python{MINOR}/site-packages"
BASE_PYTHON = Path(sys._base_executable).resolve()

# Its "binary" remembers the torch that it was built beside.
EXTENSION_SETUP = """
import os, pathlib, time, torch
from setuptools import setup

with open(os.environ.get("BUILD_LOG", os.devnull), "a") as log:
    print(torch.__version__, file=log)
assert torch.__version__ != os.environ.get("FAIL_ON"), "this source does not compile"
code = f"BUILT_FOR = {{torch.__version__!r}}\\n" + os.environ.get("AT_IMPORT", "")
pathlib.Path("{module}/__init__.py").write_text(code)
setup(name="{name}", version="{version}", packages=["{module}"], install_requires=["torch"])
"""


def conda_distribution(name, version):
    """The files of a conda package that holds a Python package, as conda's setuptools does."""
    info = f"{name}-{version}.dist-info"
    files = {
        f"{name}/__init__.py": f'__version__ = "{version}"\n',
        f"{name}/from_conda.py": "\n",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{info}/INSTALLER": "conda\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    return {f"{SITE}/{path}": text for path, text in files.items()}


class World:
    def __init__(self, root, index, server):
        self.index, self.server = index, server
        self.folder, self.prefix = root / "envs" / "toy", root / "my env"
        self.site = self.prefix / SITE
        self.channel = ToyChannel(server)
        # The tests' own interpreter, which takes the prefix for its venv.
        python = {
            "bin/python": f'#!/bin/bash\nexec -a "$0" {BASE_PYTHON} "$@"\n',
            "pyvenv.cfg": f"home = {BASE_PYTHON.parent}\ninclude-system-site-packages = false\n",
            f"{SITE}/README.txt": "Packages go here.\n",
        }
        self.channel.add("python", ".".join(map(str, sys.version_info[:3])), files=python)
        self.channel.add("pip", "1.0", files=conda_distribution("pip", "1.0"))
        self.channel.add("libstdcxx-ng", "14.1")
        self.channel.add_compilers(["12.4"])
        for library in ("cublas", "curand", "cusolver", "cusparse"):
            self.channel.add(f"lib{library}-dev", "12.4")
        self._elsewhere = {}
        for version in ("2.5.1", "2.6.0"):
            index.add("torch", version, tag=LINUX, files={"torch/cuda.py": "", "torch/version.py": "cuda = '12.4'\n"})
            index.add("paired", version, [f"torch=={version}"], tag=LINUX)
        for name in ("alpha", "beta"):
            for version in ("1.0", "2.0"):
                index.add(name, version, files={f"{name}/data.txt": f"{name} {version}\n" * 50})

    def add_extension(self, name="ext", version="1.0"):
        """An sdist that builds against torch."""
        add_build_tools(self.index)
        setup = EXTENSION_SETUP.format(name=name, version=version, module=name.replace("-", "_"))
        self.index.add_sdist(name, version, ["torch"], files={"setup.py": setup})

    def add_elsewhere(self, name, version, url, **options):
        """A wheel that no index lists, to be locked at `url` + its file name."""
        filename, content = make_wheel(name, version, **options)
        location = url + filename.replace("+", "%2B")
        self._elsewhere[name] = Artifact(Url(location), filename, hashlib.sha256(content).hexdigest(), len(content))
        return filename, content

    def write_spec(self, *requires, conda=(), more="", base=None):
        target = f'base = "{base}"' if base else f'python = "{MINOR}"\nglibc = "2.28"'
        text = f'requires = {json.dumps(requires)}\n[target]\n{target}\ngpus = ["A100"]\ndriver = "550"\n'
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / "env.toml").write_text(f"{text}[conda]\nrequires = {json.dumps(list(conda))}\n{more}")

    def lock(self, *pins, conda=(), more="", needs=None, base=None):
        """Locks exactly these NAME==VERSION, quicker than the solver would."""
        self.write_spec(*pins, conda=conda, more=more, base=base)
        session = Session.open()
        catalogue = session.catalogue
        spec = read_spec(self.folder, catalogue)
        stack = catalogue.images.find(base).stack if base else Stack()
        for name, version in (pin.split("==") for pin in pins):
            files = [file for file in session.source().files(name) if file.version == Version(version)]
            artifact = self._elsewhere.get(name) or max(files, key=lambda file: file.is_wheel).artifact
            requires = [f"torch=={version}"] if name == "paired" else []
            if name in spec.build and not artifact.is_wheel:
                build = catalogue.describe_compiled(name, Version(version), stack.torch, spec.target, artifact=artifact)
            else:
                build = catalogue.describe(name, Version(version), artifact=artifact, requires=requires)
            stack = stack.with_builds(build)
        specs = [*conda] if base else [f"python {MINOR}.*", "pip", *conda]
        packages = solve_conda(session, specs, spec.target) if specs else ()
        roots = tuple(pin.split("==")[0] for pin in pins)
        resolution, _ = add_recipes(session, spec, Resolution(spec.target, stack, roots, needs or {}, packages), None)
        lock = Lock(inputs_of(spec), {"default": resolution})
        self.rewrite(lock)
        return lock

    def rewrite(self, lock, **changes):
        (self.folder / "lockgen.lock").write_text(render_lock(changed(lock, **changes)))

    def call(self, *words, status=0):
        """In this process, which is several times quicker."""
        done = CliRunner().invoke(cli, [*map(str, words)], standalone_mode=False, catch_exceptions=False)
        result = Result(done.return_value, done.stdout, done.stderr)
        assert status is None or result.status == status, f"exit {result.status}\n{result.text}"
        return result

    def create(self, *words, status=0):
        return self.call("create", "toy", "--prefix", self.prefix, "--json", *words, status=status)

    def verify(self, *words, status=0):
        return self.call("verify", "toy", "--prefix", self.prefix, "--json", *words, status=status)

    def command(self, verb, *words):
        return [*LOCKGEN, verb, "toy", "--prefix", str(self.prefix), *map(str, words)]

    def python(self, code):
        done = subprocess.run([self.prefix / "bin/python", "-BIc", code], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def uv(self, *words):
        """A stray `uv pip`, not activated."""
        from uv import find_uv_bin

        command = [find_uv_bin(), "pip", *map(str, words), "--python", self.prefix / "bin/python", "--no-cache"]
        subprocess.run(command, check=True, capture_output=True)

    def snapshot(self):
        files = (file for file in self.prefix.rglob("*") if file.is_file() and not {"__pycache__"} & {*file.parts})
        return {file: file.read_bytes() for file in files if file.name not in ("state.json", "lock", "clock")}

    def downloads(self):
        """The wheels asked for since the last call."""
        asked = [
            os.path.basename(path)
            for method, path, _ in self.index.requests
            if (method, path[:7]) == ("GET", "/files/")
        ]
        self.index.requests.clear()
        return sorted(set(asked))
