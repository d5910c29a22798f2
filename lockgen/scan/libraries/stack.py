"""Sets `libraries` on the builds of a stack, from their files and the catalogue."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path

from packaging.requirements import Requirement

from lockgen.catalogue.catalogue import Catalogue
from lockgen.model.build import Build
from lockgen.model.libraries import Libraries, Overlap, cuda_in_name, soname_parts
from lockgen.model.origin import FROM_DEFAULT_INDEX
from lockgen.model.platform import Platform
from lockgen.model.stack import Stack
from lockgen.model.target import Target
from lockgen.scan.binary.elf import is_shared_object
from lockgen.scan.libraries.contents import Contents
from lockgen.scan.libraries.wheels import wheel_contents
from lockgen.session import Session


@dataclass(frozen=True)
class Setting:
    """What a stack was made from, and what lies around it."""

    requests: Sequence[Requirement] = ()
    dependencies: Callable[[str], Collection[str]] = lambda name: ()
    outside: Callable[[Build, str], bool | None] = lambda build, soname: False
    """As in `Libraries`."""
    last_writer: Callable[[str, str, str], str | None] = lambda first, second, path: None
    """Of two packages, the one whose copy of a path stays."""
    is_system_known: bool = False
    is_path_known: bool = False


def read_libraries(session: Session, stack: Stack, target: Target, setting: Setting, folder: Path = Path()) -> Stack:
    """For a stack that is not installed. Raises Unreachable if the index is."""
    named, libraries = {each.name for each in setting.requests}, session.catalogue.libraries

    def read(build: Build) -> Contents | None:
        suspected = build.name in named or any(map(libraries.cuda_of_wheel, setting.dependencies(build.name)))
        return wheel_contents(session, build, target, folder, suspected=suspected)

    with ThreadPoolExecutor(32) as workers:
        contents = dict(zip(stack, workers.map(read, stack.values()), strict=True))
    return with_libraries(stack, contents, target.platform, session.catalogue, setting)


def with_libraries(
    stack: Stack, contents: Mapping[str, Contents | None], platform: Platform, catalogue: Catalogue, setting: Setting
) -> Stack:
    requests, overlaps = _requests(setting), defaultdict[str, list[Overlap]](list)
    for name, overlap in _overlaps(contents, setting):
        overlaps[name].append(overlap)
    # The torch of an image or of conda has the toolkit of its CUDA, and may have any cuDNN.
    is_open = bool(stack.cuda and stack.torch and stack.torch.artifact and stack.torch.artifact.is_provided)

    def described(build: Build) -> Build:
        found = libraries_of(build, contents.get(build.name), setting.dependencies(build.name), platform, catalogue)
        outside = {soname: setting.outside(build, soname) for soname in found.needs}
        if is_open:
            unsure = (each for each in outside if not (outside[each] or catalogue.libraries.is_in_toolkit(each)))
            outside |= dict.fromkeys(unsure)
        found = replace(found, outside=outside, request=requests.get(build.name), overlaps=tuple(overlaps[build.name]))
        found = replace(found, is_system_known=setting.is_system_known, is_path_known=setting.is_path_known)
        return replace(build, libraries=found)

    return Stack(map(described, stack.values()))


def libraries_of(
    build: Build, contents: Contents | None, dependencies: Iterable[str], platform: Platform, catalogue: Catalogue
) -> Libraries:
    """What holds for the build in any stack. A binary's word goes before a row's, a name's and a requirement's."""
    known, binaries = catalogue.libraries, contents.shared_objects if contents else []
    provides = {name: path for path in binaries if known.is_known(name := path.rpartition("/")[2])}
    if build.torch:
        cuda = build.torch.cuda.major if build.torch.cuda else None
        if cuda and not contents:
            is_release = build.torch.kind == "release" and not (build.artifact and build.artifact.is_provided)
            provides = dict.fromkeys(known.of_torch(build.version, cuda) if is_release else known.of_toolkit(cuda), "")
        return Libraries(provides, cuda=cuda)
    if cuda := known.cuda_of_wheel(build.name):
        return Libraries(provides if contents else dict.fromkeys(known.of_wheel(build), ""), cuda=cuda)
    if build.built_for or (build.artifact and build.artifact.is_provided):
        return Libraries(provides)

    row, linked = known.loads(build.name, build.version), contents.linked if contents else ()
    is_official = build.origin in (None, FROM_DEFAULT_INDEX) and platform == Platform.LINUX_64
    opened = row.libraries if row and is_official else ()
    if known.cuda_of(linked) not in (None, known.cuda_of(opened)):
        opened = ()
    read = {parts[0] for soname in linked if (parts := soname_parts(soname))}
    needs = (*linked, *(each for each in opened if (parts := soname_parts(each)) and parts[0] not in read))
    required = {known.cuda_of_wheel(name) for name in dependencies if binaries} - {None}
    cuda = known.cuda_of(needs) or cuda_in_name(build.name) or (required.pop() if len(required) == 1 else None)
    use = row.use if row else "optional" if contents and contents.has_cpu_twins else None
    return Libraries(provides, needs, cuda, use)


def _requests(setting: Setting) -> dict[str, Requirement]:
    """For each package, the request that is fewest dependencies away."""
    found = {request.name: request for request in setting.requests}
    waiting = list(found)
    for parent in waiting:
        for child in setting.dependencies(parent):
            if child not in found:
                found[child] = found[parent]
                waiting.append(child)
    return found


def _overlaps(contents: Mapping[str, Contents | None], setting: Setting) -> Iterator[tuple[str, Overlap]]:
    code = {name: each.code for name, each in contents.items() if each}
    seen: set[str] = set()
    disputed: set[str] = set()
    for files in code.values():
        disputed |= seen & files.keys()
        seen.update(files)
    involved = [name for name, files in code.items() if disputed and not disputed.isdisjoint(files)]
    for first, second in combinations(involved, 2):
        ours, theirs = code[first], code[second]
        if differing := [path for path in ours.keys() & theirs.keys() if ours[path] != theirs[path]]:
            file = min(differing, key=lambda path: (not is_shared_object(path), len(path), path))
            writer, pair = setting.last_writer(first, second, file), {first, second}
            by_design = any(pair <= {name, *setting.dependencies(name)} for name in contents)
            for name, other in ((first, second), (second, first)):
                yield name, Overlap(other, file, None if writer is None else writer == name, by_design)
