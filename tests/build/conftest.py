import sys
import venv
from dataclasses import replace

import pytest
from packaging.version import Version

from lockgen.model.accelerator import CPU, Cuda
from lockgen.model.build import Artifact, Build, BuiltFor, TorchBuild
from lockgen.model.lock import Resolution
from lockgen.model.origin import FromIndex, Local
from lockgen.model.progress import Progress
from lockgen.model.spec import Spec
from lockgen.model.stack import Stack
from lockgen.model.target import Gpu, Target
from lockgen.session import Session
from lockgen.solver.locking.recipes import add_recipes
from tests.support.builds import TOY_EXTENSION, add_build_tools, toy_torch_files, write_project
from tests.support.catalogue import shipped_catalogue_once  # noqa: F401
from tests.support.channel import ToyChannel


class Transcript(Progress):
    def __init__(self):
        self.lines = []

    def say(self, text):
        self.lines.append(text)

    debug = say


class Bench:
    """Makes the locks and environments that a build starts from, without the solver."""

    def __init__(self, folder, index, channel):
        self.folder, self.index, self.channel = folder, index, channel
        self.target = Target(Version("{}.{}".format(*sys.version_info)), glibc=Version("2.28"), gpus=(Gpu("H100", 90),))
        self.transcript = Transcript()
        self.findings = []

    def session(self):
        return Session.open(progress=self.transcript)

    def torch(self, version="2.5.1", cuda=None):
        facts = TorchBuild(Version(version), Cuda(Version(cuda)) if cuda else CPU, cxx11_abi=False)
        return Build("torch", Version(version), Artifact(FromIndex(), f"torch-{version}.whl", "0" * 64), torch=facts)

    def sdist(self, name="toy", version="1.0", files=TOY_EXTENSION, *, extension=True):
        sha256 = self.index.add_sdist(name, version, files={"setup.py": None, **files} if extension else files)
        artifact = Artifact(FromIndex(), f"{name.replace('-', '_')}-{version}.tar.gz", sha256)
        return Build(name, Version(version), artifact, built_for=BuiltFor() if extension else None, compiled=extension)

    def project(self, files=TOY_EXTENSION, *, editable=False):
        write_project(self.folder / "toy", files)
        artifact = Artifact(Local("toy", editable))
        return Build("toy", Version("1.0"), artifact, built_for=BuiltFor(), compiled=True)

    def lock(self, *builds, settings=None, previous=None, as_of=None, **target):
        spec = Spec(replace(self.target, **target), build=settings or {}, as_of=as_of, folder=self.folder)
        cublas = Build("nvidia-cublas-cu12", Version("12"), Artifact(FromIndex(), "cublas.whl", "0" * 64))
        bare = Resolution(spec.target, Stack([*builds, cublas]))
        lock, self.findings = add_recipes(self.session(), spec, bare, previous)
        return lock

    def python(self, torch="2.5.1", name=None, files=None):
        prefix = self.folder / (name or f"env-{torch}")
        venv.create(prefix, symlinks=True)
        site = next(prefix.glob("lib/*/site-packages"))
        write_project(site, {"torch/__init__.py": "", **toy_torch_files(torch), **(files or {})})
        return prefix / "bin" / "python"


@pytest.fixture
def bench(tmp_path, index, server, monkeypatch, cache_dir):
    (cache_dir / "conda").unlink()
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", server.root)
    channel = ToyChannel(server)
    channel.add_compilers(["12.1", "12.4", "12.6", "12.8", "13.0"])
    add_build_tools(index)
    return Bench(tmp_path, index, channel)
