"""Gives the rules what only binaries can tell, for builds that are not installed."""

import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

from packaging.version import Version

from lockgen.catalogue.catalogue import Catalogue
from lockgen.model.accelerator import CPU
from lockgen.model.build import TORCH, Artifact, Build
from lockgen.model.errors import Unreachable
from lockgen.model.needs import Binary, Exports, Needs
from lockgen.model.origin import FromIndex, Local, Url
from lockgen.model.platform import Platform
from lockgen.scan.binary.elf import MalformedElf
from lockgen.scan.binary.export_index import shipped_index
from lockgen.scan.binary.exports import IndexedExports, ReadExports, exports_of_wheel
from lockgen.scan.binary.needs import declares_torch, with_needs
from lockgen.scan.binary.wheel import may_link_torch, wheel_needs
from lockgen.session import Session

# Raise the number when what is read, or how it is kept, changes.
_STORE = "binaries-1"
_READABLE = (FromIndex, Url, Local)
_EXTENSION_LIKE = re.compile(r"torch|kernel|attn|attention|gemm|gpu|quant")
_SMALLEST_CUDA_TORCH = 200 << 20
DAMAGE = (BadZipFile, zlib.error, EOFError, NotImplementedError, OSError)


def worth_reading(build: Build, catalogue: Catalogue, *, requested: bool, on_rocm: bool = False) -> bool:
    """A platform wheel that may link torch, and whose torch neither a pin nor the catalogue gives.

    A pin does not tell CUDA from ROCm. That matters on a ROCm torch, and for a wheel that is from no index.
    The catalogue gives the CUDA of x86-64 wheels alone.
    """
    if build.name == TORCH or build.needs is not None or not (artifact := readable_wheel(build)):
        return False
    if str(artifact.filename).endswith("-any.whl"):
        return False
    if build.built_for is not None:
        is_doubtful = (on_rocm or isinstance(build.origin, Local) or _is_for_arm(build)) and not build.version.local
        is_untold = build.built_for.torch is None and build.built_for.torch_range is None
        return is_untold or (is_doubtful and build.built_for.accelerator is None)
    if (row := catalogue.package(build.name)) is not None:
        return row.links_torch
    return requested or declares_torch(build.requires) or _EXTENSION_LIKE.search(build.name) is not None


def has_unconfirmed_label(build: Build, catalogue: Catalogue) -> bool:
    """An extension of a further index, a folder or a lock, of which the catalogue has no record."""
    artifact = readable_wheel(build)
    if not (artifact and build.built_for) or build.needs is not None or str(artifact.filename).endswith("-any.whl"):
        return False
    # What a plan only names, or makes itself, has no hash.
    is_listed = is_from_further_index(build) or (isinstance(build.origin, Local | Url) and bool(artifact.sha256))
    return is_listed and not catalogue.wheels(build.name).named(str(artifact.filename))


def is_from_further_index(build: Build) -> bool:
    return isinstance(build.origin, FromIndex) and bool(build.origin.index.url)


def with_wheel_needs(session: Session, build: Build, *, folder: Path = Path()) -> Build:
    """Sets `needs` and, if the wheel links torch, `built_for`. A local wheel's path starts at `folder`."""
    if not (artifact := readable_wheel(build)):
        return build
    suspected = build.built_for is not None or TORCH in build.name or declares_torch(build.requires)
    key = f"needs {artifact.sha256 or artifact} {suspected}"

    def read() -> Needs:
        store = session.store(_STORE)
        if artifact.sha256 and (kept := store.get(key)) is not None:
            return _from_json(kept)
        try:
            with open_wheel(session, build.name, artifact, folder) as wheel:
                needs = wheel_needs(wheel) if suspected or may_link_torch(wheel) else Needs()
        except DAMAGE as error:
            return Needs(unreadable=((str(artifact.filename), f"it is not a valid zip file: {error}"),))
        except Unreachable as error:
            if isinstance(artifact.origin, FromIndex) and not artifact.variant:
                raise
            return Needs(unreadable=((str(artifact.filename), str(error)),))
        if artifact.sha256:
            store.put(key, _as_json(needs))
        return needs

    found = with_needs(build, session.once(key, read))
    # Its torch is declared, so its symbols are not worth downloading each aarch64 torch for: the index has none.
    is_declared = build.built_for is not None and (build.built_for.torch or build.built_for.torch_range)
    return replace(found, needs=None) if is_declared and _is_for_arm(build) else found


def _is_for_arm(build: Build) -> bool:
    return isinstance(build.origin, FromIndex) and str(build.filename).endswith("aarch64.whl")


def with_exports(session: Session, torch: Build, *, platform: Platform = Platform.LINUX_64) -> Build:
    """Nothing is read until an extension asks. A torch with no wheel and no entry in the index stays unknown."""
    if torch.torch is None or torch.torch.exports is not None:
        return torch
    artifact = torch.artifact
    exports: Exports
    if is_indexed(session, torch, platform):
        exports = IndexedExports(Version(torch.version.public))
    elif platform.is_linux and artifact is not None and artifact.is_wheel and artifact.is_download:
        exports = session.once(
            f"exports {artifact}", lambda: ReadExports(lambda: _wheel_exports(session, torch, artifact))
        )
    else:
        return torch
    return replace(torch, torch=replace(torch.torch, exports=exports))


def readable_wheel(build: Build) -> Artifact | None:
    """A Mac's binaries are not ELF."""
    is_wheel = str(build.filename).endswith(".whl") and "-macosx_" not in str(build.filename)
    return build.artifact if is_wheel and isinstance(build.origin, _READABLE) else None


def is_indexed(session: Session, torch: Build, platform: Platform) -> bool:
    """The default index's x86_64 build, or the same release and ABI compiled with another CUDA."""
    if platform != Platform.LINUX_64:
        return False
    build, artifact, release = torch.torch, torch.artifact, Version(torch.version.public)
    if build is None or build.kind != "release" or build.accelerator == CPU or release not in shipped_index().releases:
        return False
    if torch.version.local and not re.fullmatch(r"cu\d+", torch.version.local):
        return False
    if artifact is not None and (
        "aarch64" in (artifact.filename or "") or (artifact.size or _SMALLEST_CUDA_TORCH) < _SMALLEST_CUDA_TORCH
    ):
        return False
    default = session.catalogue.describe(TORCH, release).torch
    return default is not None and default.cxx11_abi == build.cxx11_abi


def _wheel_exports(session: Session, torch: Build, artifact: Artifact) -> frozenset[str] | None:
    store, key = session.store(_STORE), f"exports-2 {artifact.sha256}"
    if artifact.sha256 and (kept := store.get(key)) is not None:
        return frozenset(kept)
    size = f" ({artifact.size / 1e6:,.0f} MB)" if artifact.size else ""
    try:
        with open_wheel(session, TORCH, artifact, Path()) as wheel:
            session.progress.say(f"lockgen's symbol index lacks this {torch}; reading {artifact.filename}{size} once")
            with session.progress.task(f"Reading the symbols of {torch}"):
                names = exports_of_wheel(wheel)
    except (Unreachable, MalformedElf, *DAMAGE) as error:
        session.progress.say(f"The symbols of {torch} could not be read, so nothing is link-checked on it: {error}")
        return None
    if artifact.sha256:
        store.put(key, sorted(names))
    return names


@contextmanager
def open_wheel(session: Session, name: str, artifact: Artifact, folder: Path) -> Iterator[ZipFile]:
    from lockgen.artifacts import artifact_url

    stream: IO[bytes]
    if isinstance(artifact.origin, Local):
        stream = (folder / artifact.origin.path).open("rb")
    else:
        stream = session.http.open_ranged(artifact_url(session, name, artifact), artifact.size)
    with stream, ZipFile(stream) as wheel:
        yield wheel


def _as_json(needs: Needs) -> dict[str, Any]:
    def plain(value: object) -> object:
        return sorted(value) if isinstance(value, frozenset) else str(value) if isinstance(value, Version) else value

    return asdict(needs, dict_factory=lambda fields: {name: plain(value) for name, value in fields})


def _from_json(kept: dict[str, Any]) -> Needs:
    """By hand, since importing cattrs would be a fifteenth of a warm lock."""

    def binary(row: dict[str, Any]) -> Binary:
        row = row | {name: row[name] and Version(row[name]) for name in ("glibc", "libstdcxx")}
        return replace(Binary(**row), symbols=frozenset(row["symbols"]), libraries=tuple(row["libraries"]))

    choices = tuple(tuple(map(binary, choice)) for choice in kept["choices"])
    return replace(Needs(**kept), choices=choices, unreadable=tuple(map(tuple, kept["unreadable"])))
