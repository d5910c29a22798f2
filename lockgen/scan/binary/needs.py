"""From the ELF files of one distribution to what it needs, and so to what it was built for."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import PurePosixPath

from packaging.version import Version

from lockgen.model.accelerator import Cuda, Rocm
from lockgen.model.build import TORCH, Build, BuiltFor
from lockgen.model.needs import Binary, Needs
from lockgen.model.symbols import HIP_BACKEND, abi_of
from lockgen.scan.binary.elf import Elf, MalformedElf
from lockgen.scan.binary.export_index import shipped_index

Files = Mapping[str, Elf | MalformedElf | None]
"""What reading each shared object gave, by its path in the distribution."""

_CUDA_RUNTIME = re.compile(r"libcudart(?:[.-][0-9a-f]{8})?\.so\.(\d+)")
_PYTHON_MODULE = re.compile(r"\.(cpython-[^/]+|abi3)\.so$")
_SUFFIX = re.compile(r"(\.(cpython-[^/]+|abi3))?\.so[.\d]*$")
_BACKEND = re.compile(r"(?<![a-z])(cpu|cuda|cu|rocm|hip|xpu)(?![a-z])#?")
_TORCH_REQUIREMENT = re.compile(r"torch(?![\w.-])(?!.*\bextra\b)", re.IGNORECASE)
_OWN_RUNTIME = re.compile(r"(nvidia[-_]cuda[-_]runtime|cuda[-_]toolkit)(?!.*\bextra\b)", re.IGNORECASE)


def is_vendored(path: str) -> bool:
    """auditwheel's copy of another project's library."""
    return path.partition("/")[0].endswith(".libs")


def declares_torch(requires: Iterable[str]) -> bool:
    return any(_TORCH_REQUIREMENT.match(requirement) for requirement in requires)


def needs_of(files: Files) -> Needs:
    elves = {path: elf for path, elf in sorted(files.items()) if isinstance(elf, Elf)}
    own = {PurePosixPath(path).name for path in files} | {elf.soname for elf in elves.values() if elf.soname}
    groups: dict[str, dict[str, Elf]] = defaultdict(dict)
    for path, elf in elves.items():
        groups[role_of(path)][path] = elf

    choices = []
    for group in groups.values():
        imports = frozenset[str]().union(*(elf.imports for elf in group.values()))
        inside = {
            name for path, elf in elves.items() if imports and path not in group for name in imports & elf.exports
        }
        choice = tuple(_binary(path, elf, inside, own) for path, elf in group.items())
        if any(binary.symbols or _PYTHON_MODULE.search(binary.path) for binary in choice):
            choices.append(choice)

    linking = {binary.path for choice in choices for binary in choice if binary.symbols}
    sizes = {path: elf.size for path, elf in elves.items() if not is_vendored(path)}
    minor_part = 2 * sum(sizes.get(path, 0) for path in linking) < sum(sizes.values())
    works_alone = any(_PYTHON_MODULE.search(path) for path in sizes.keys() - linking)
    return Needs(
        choices=tuple(choices),
        unreadable=tuple((path, str(elf)) for path, elf in sorted(files.items()) if isinstance(elf, MalformedElf)),
        plug_in=bool(linking) and minor_part and works_alone,
        bundled_cuda=_cuda_major(own),
    )


def with_needs(build: Build, needs: Needs) -> Build:
    """The binary's word on ABI, CUDA and glibc goes before any label's. It cannot tell the torch minor."""
    if needs.plug_in and (build.built_for or TORCH in build.name or declares_torch(build.requires)):
        needs = replace(needs, plug_in=False)
    required = [choice for choice in needs.choices if not (needs.plug_in and choice[0].symbols)]
    floors = [min(binary.glibc or Version("0") for binary in choice) for choice in required]
    glibc = max(floors, default=Version("0"))
    build = replace(build, needs=needs, glibc=glibc if glibc > (build.glibc or Version("0")) else build.glibc)
    if not needs.links_torch:
        return build

    built_for = build.built_for or BuiltFor()
    abis = _agreed({binary.cxx11_abi for binary in choice} for choice in needs.torch_choices)
    if len(abis) == 1:
        built_for = replace(built_for, cxx11_abi=bool(abis.pop()))
    runtimes = _agreed({binary.cuda for binary in choice} for choice in needs.torch_choices)
    if not runtimes and needs.bundled_cuda and built_for.torch:
        # Tied to one torch, such a wheel is one of a set per CUDA, and refuses to run with another.
        runtimes = {needs.bundled_cuda}
    if len(runtimes) == 1 and not any(_OWN_RUNTIME.match(requirement) for requirement in build.requires):
        major = runtimes.pop()
        if built_for.cuda is None or built_for.cuda.major != major:
            built_for = replace(built_for, accelerator=Cuda(Version(str(major))))
    elif any(all(any(map(HIP_BACKEND.match, one.libraries)) for one in choice) for choice in needs.torch_choices):
        built_for = built_for if isinstance(built_for.accelerator, Rocm) else replace(built_for, accelerator=Rocm())
    elif not (runtimes or needs.bundled_cuda or any("cuda" in name for b in needs.binaries for name in b.libraries)):
        built_for = replace(built_for, accelerator=None)
    if needs.stable_abi and built_for.torch is None and built_for.torch_range is None:
        built_for = replace(built_for, torch_range=_floor(needs))
    return replace(build, built_for=built_for)


def role_of(path: str) -> str:
    """Alternatives differ only in their numbers (torch28, ffmpeg6, cuda124, sm90) and, beside one, their backend."""
    numberless = re.sub(r"\d+(\.\d+)*", "#", _SUFFIX.sub("", path))
    return _BACKEND.sub("@", numberless) if "#" in numberless.rpartition("/")[2] else numberless


def _binary(path: str, elf: Elf, provided: set[str], own: set[str]) -> Binary:
    symbols = elf.imports - provided
    libraries = tuple(name for name in elf.needed if name not in own)
    # C names such as torch_* are torch's only in a file that links it or calls its shim.
    if not any(name.startswith(("_Z", "aoti_")) for name in symbols) and not any(
        name.startswith(("libtorch", "libc10")) for name in libraries
    ):
        symbols = frozenset()
    abis = {abi_of(symbol) for symbol in symbols} - {None}
    return Binary(
        path=path,
        symbols=symbols,
        libraries=libraries,
        cxx11_abi=abis.pop() if len(abis) == 1 else None,
        cuda=_cuda_major(libraries),
        glibc=highest(elf.versions, "GLIBC"),
        libstdcxx=highest(elf.versions, "GLIBCXX"),
    )


def highest(versions: Iterable[str], family: str) -> Version | None:
    numbers = (re.fullmatch(rf"{family}_(\d{{1,3}}(?:\.\d{{1,3}})+)", version) for version in versions)
    return max((Version(number[1]) for number in numbers if number), default=None)


def _cuda_major(libraries: Iterable[str]) -> int | None:
    majors = {int(match[1]) for name in libraries if (match := _CUDA_RUNTIME.match(name))}
    return majors.pop() if len(majors) == 1 else None


def _agreed(per_choice: Iterable[set[int | None]]) -> set[int]:
    """The values that some group leaves no way round."""
    return {value for values in per_choice if len(values) == 1 for value in values if value is not None}


def _floor(needs: Needs) -> str | None:
    """The shim only grows, so the first release with every function is a floor."""
    index = shipped_index()
    firsts = [
        min((release for binary in choice for release in index.releases_with(binary.symbols)), default=None)
        for choice in needs.torch_choices
    ]
    known = [first for first in firsts if first is not None]
    return f">={max(known).major}.{max(known).minor}" if len(known) == len(firsts) else None
