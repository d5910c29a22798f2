"""The contents of a wheel that is not installed: its directory, and the start of a few binaries, read by range."""

import re
from contextlib import suppress
from pathlib import Path
from zipfile import ZipFile, ZipInfo

from lockgen.model.build import TORCH, Artifact, Build
from lockgen.model.errors import Unreachable
from lockgen.model.markers import wheel_rank
from lockgen.model.origin import FROM_DEFAULT_INDEX, FromIndex, Local, Url
from lockgen.model.target import Target
from lockgen.scan.binary.elf import Elf, MalformedElf, is_shared_object
from lockgen.scan.binary.inspect import DAMAGE, open_wheel
from lockgen.scan.binary.wheel import read_member
from lockgen.scan.imports.files import UnreadableFiles
from lockgen.scan.imports.sources import remote_files
from lockgen.scan.imports.wheel import WheelFiles
from lockgen.scan.libraries.contents import Contents, File, code_files, linked_libraries
from lockgen.session import Session

# Raise the number when what is read, or how it is kept, changes.
_STORE = "contents-1"
_GPU_WORD = re.compile(r"cu1\d|cuda|gpu|nvidia|tensorrt")
_READ_WHOLE = 2 << 20
"""patchelf moves a file's tables to its end. Past this compressed size, they are left unread."""


def wheel_contents(session: Session, build: Build, target: Target, folder: Path, *, suspected: bool) -> Contents | None:
    """None where it has no wheel to read. Binaries are read only if it is `suspected`, or a name hints at CUDA."""
    if not (artifact := _wheel_of(session, build, target)):
        return None
    store, libraries = session.store(_STORE), session.catalogue.libraries
    is_judged = not (build.name == TORCH or build.built_for or libraries.cuda_of_wheel(build.name))
    suspected = suspected and is_judged and not str(artifact.filename).endswith("-any.whl")
    key = f"{artifact.sha256 or artifact} {is_judged} {suspected}"

    def read() -> Contents | None:
        if artifact.sha256 and (kept := store.get(key)) is not None:
            return Contents(kept["code"], tuple(kept["linked"]))
        try:
            members = _members(session, build.name, artifact, folder)
            files = [File(path, f"{each.CRC:x}", each.file_size) for path, each in members.items()]
            binaries = list(filter(is_shared_object, members))
            linked: tuple[str, ...] = ()
            if binaries and (suspected or (is_judged and any(map(_GPU_WORD.search, (build.name, *binaries))))):
                with open_wheel(session, build.name, artifact, folder) as wheel:
                    linked = linked_libraries(
                        files, lambda path: _elf(wheel, members[path].filename), libraries.is_known
                    )
        except (UnreadableFiles, *DAMAGE):
            return None
        except Unreachable:
            # An outage of the index must not pass for a stack with nothing wrong.
            if artifact.origin == FROM_DEFAULT_INDEX:
                raise
            return None
        contents = Contents(code_files(files), linked)
        if artifact.sha256:
            store.put(key, {"code": contents.code, "linked": linked})
        return contents

    return session.once(f"contents {key}", read)


def _members(session: Session, name: str, artifact: Artifact, folder: Path) -> dict[str, ZipInfo]:
    """The import check reads the same directory."""
    origin = artifact.origin
    files = (
        WheelFiles.local(folder / origin.path) if isinstance(origin, Local) else remote_files(session, name, artifact)
    )
    if not isinstance(files, WheelFiles):
        raise UnreadableFiles
    return files.members


def _wheel_of(session: Session, build: Build, target: Target) -> Artifact | None:
    artifact = build.artifact
    if artifact is None or not artifact.is_wheel or not isinstance(artifact.origin, FromIndex | Url | Local):
        return None
    if artifact.origin != FROM_DEFAULT_INDEX:
        # An extension's release wheel is the pair rules' business, and its host need not be asked for this.
        return None if build.built_for else artifact
    if artifact.sha256 or artifact.size:
        return artifact
    # What is installed does not say which file it came from.
    files = (file for file in session.source().files(build.name) if file.version == build.version)
    ranked = {rank: file for file in files if (rank := wheel_rank(file.tags, target)) is not None}
    return ranked[min(ranked)].artifact if ranked else None


def _elf(wheel: ZipFile, name: str) -> Elf | None:
    member = wheel.getinfo(name)
    with suppress(MalformedElf):
        return read_member(wheel, member, whole=member.compress_size <= _READ_WHOLE)
    return None
