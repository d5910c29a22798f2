"""Which build an installed torch is, from its own files."""

from dataclasses import replace
from pathlib import Path

from packaging.version import Version

from lockgen.model.build import TORCH, Artifact, Build, TorchBuild
from lockgen.model.needs import Needs
from lockgen.model.origin import Conda
from lockgen.model.platform import Platform
from lockgen.model.symbols import abi_of
from lockgen.scan.binary.elf import Elf, MalformedElf, read_elf_file
from lockgen.scan.binary.exports import TORCH_LIBRARY, ReadExports, exports_of_files
from lockgen.scan.binary.inspect import with_exports
from lockgen.scan.binary.needs import highest
from lockgen.scan.distribution import Distribution
from lockgen.scan.installed import Environment
from lockgen.scan.machine import local_platform
from lockgen.scan.torch_version import read_torch_version
from lockgen.session import Session


def _libraries(environment: Environment, distribution: Distribution) -> list[Path]:
    """conda-forge keeps some of them in the prefix's lib folder."""
    folders = [distribution.root / "torch" / "lib"]
    if distribution.installer == "conda":
        folders.insert(0, environment.prefix / "lib")
    found = {path.name: path for folder in folders for path in sorted(folder.glob("lib*.so"))}
    return [path for name, path in found.items() if TORCH_LIBRARY.fullmatch(name)]


def installed_torch(
    session: Session, environment: Environment, distribution: Distribution, artifact: Artifact
) -> Build:
    stated = read_torch_version(distribution)
    build = _described(session, distribution, artifact, stated.version)
    facts = build.torch or TorchBuild(distribution.version, catalogued=False)
    facts = replace(facts, accelerator=stated.accelerator or facts.accelerator)

    paths = _libraries(environment, distribution)
    elves: list[Elf] = []
    unreadable = []
    for path in paths:
        try:
            # libc10 is small, and its names tell the ABI.
            elf = read_elf_file(path) if path.name == "libc10.so" else read_elf_file(path, names=None)
            elves += [elf] if elf else []
        except MalformedElf as error:
            unreadable.append((f"torch/lib/{path.name}", str(error)))
    abis = {abi_of(name) for elf in elves for name in elf.exports} - {None}
    if len(abis) == 1:
        facts = replace(facts, cxx11_abi=abis.pop())
    glibc = highest((version for elf in elves for version in elf.versions), "GLIBC") if elves else build.glibc
    build = replace(build, torch=facts, glibc=glibc, needs=Needs(unreadable=tuple(unreadable)))
    if elves and not unreadable:
        return replace(build, torch=replace(facts, exports=ReadExports(lambda: exports_of_files(paths))))
    # With no artifact, the shipped index is used where it applies, and nothing is downloaded.
    indexed = with_exports(session, replace(build, artifact=None), platform=local_platform() or Platform.LINUX_64)
    return replace(build, torch=indexed.torch)


def _described(session: Session, distribution: Distribution, artifact: Artifact, running: Version | None) -> Build:
    """The catalogue's row. Metadata can lack the variant's label that version.py has."""
    platform = local_platform() or Platform.LINUX_64

    def describe(version: Version) -> Build:
        requires = distribution.requires
        return session.catalogue.describe(TORCH, version, artifact=artifact, requires=requires, platform=platform)

    build = describe(distribution.version)
    if running and running.local and not distribution.version.local and not isinstance(artifact.origin, Conda):
        variant = describe(running)
        if variant.torch and build.torch and variant.torch.cuda != build.torch.cuda:
            build = variant
    return replace(build, version=distribution.version)
