"""Reads the shared objects in a wheel, inflating as little of it as can be."""

import shutil
import tempfile
from zipfile import ZipFile, ZipInfo

from lockgen.model.needs import Needs
from lockgen.scan.binary.elf import Elf, MalformedElf, is_shared_object, read_elf
from lockgen.scan.binary.elf_head import Head, read_head
from lockgen.scan.binary.needs import is_vendored, needs_of

_SMALL = 1 << 20
_IN_MEMORY = 32 << 20
_WORTH_A_LOOK = 16 << 20


def wheel_needs(wheel: ZipFile) -> Needs:
    files: dict[str, Elf | MalformedElf | None] = {}
    for member in _shared_objects(wheel):
        try:
            # What auditwheel has copied in counts by its name alone, unless it may be a part of the torch binding.
            skipped = is_vendored(member.filename) and "torch" not in member.filename.rpartition("/")[2]
            files[member.filename] = None if skipped else read_member(wheel, member)
        except MalformedElf as error:
            files[member.filename] = error
    return needs_of(files)


def may_link_torch(wheel: ZipFile) -> bool:
    """For a wheel that gives no sign of it. Its largest file decides, since anything less is a plug-in."""
    members = [member for member in _shared_objects(wheel) if not is_vendored(member.filename)]
    if not members:
        return False
    largest = max(members, key=lambda member: member.file_size)
    whole = largest.compress_size <= _WORTH_A_LOOK or _mentions_torch(wheel)
    try:
        elf = read_member(wheel, largest, whole=whole)
    except MalformedElf:
        return False
    return elf is not None and bool(elf.imports)


def _shared_objects(wheel: ZipFile) -> list[ZipInfo]:
    members = (member for member in wheel.infolist() if is_shared_object(member.filename))
    return sorted(members, key=lambda member: member.header_offset)


def _mentions_torch(wheel: ZipFile) -> bool:
    return any(b"torch" in wheel.read(name).lower() for name in wheel.namelist() if name.endswith("-info/METADATA"))


def read_member(wheel: ZipFile, member: ZipInfo, *, whole: bool = True) -> Elf | None:
    with wheel.open(member) as source:
        head = Head(source)
        if member.file_size > _SMALL and (elf := read_head(head, member.file_size)):
            return elf
        if not whole:
            return None
        with tempfile.SpooledTemporaryFile(_IN_MEMORY) as copy:
            copy.write(head.data)
            shutil.copyfileobj(source, copy, _SMALL)
            return read_elf(copy)
