"""Sets `libraries` on the builds of an installed environment."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from lockgen.catalogue.catalogue import Catalogue
from lockgen.model.build import Build
from lockgen.model.platform import Platform
from lockgen.model.stack import Stack
from lockgen.runtime.files import sha256_of
from lockgen.scan.distribution import Distribution, record_digest
from lockgen.scan.installed import Environment
from lockgen.scan.libraries.contents import Contents, File, code_files, linked_libraries
from lockgen.scan.libraries.stack import Setting, with_libraries
from lockgen.scan.loader import Loader

_NAME = re.compile(r"[\w.-]+")


def installed_libraries(
    environment: Environment, stack: Stack, platform: Platform, catalogue: Catalogue, *, runs_here: bool = False
) -> Stack:
    """What nothing else names, even in an extra, counts as requested. `runs_here` is on this machine, in this shell."""
    loader, found = Loader(environment), environment.distributions
    files = {name: {file.path: file for file in _files(found[name])} for name in stack}
    dependencies = {name: _named_by(build) & stack.keys() - {name} for name, build in stack.items()}
    loaded_by_torch = cache(loader.load_torch)

    def contents(build: Build) -> Contents | None:
        own, root = files[build.name].values(), found[build.name].root
        # conda keeps a package's libraries in other packages.
        if not own or (build.artifact and build.artifact.is_provided):
            return None
        code = code_files(own)
        if build.torch or build.built_for or catalogue.libraries.cuda_of_wheel(build.name):
            return Contents(
                {path: digest for path, digest in code.items() if ".so" not in path or (root / path).exists()}
            )
        return Contents(code, linked_libraries(own, lambda path: loader.elf(root / path), catalogue.libraries.is_known))

    def outside(build: Build, soname: str) -> bool | None:
        row = catalogue.libraries.loads(build.name, build.version)
        return bool(row and row.finds == "torch" and loaded_by_torch().get(soname)) or loader.has(soname)

    def last_writer(first: str, second: str, path: str) -> str | None:
        ours, theirs, file = files[first][path], files[second][path], found[first].root / path
        with suppress(OSError):
            # By size where that tells the two apart, since these files run to 500 MB.
            if ours.size != theirs.size:
                return {ours.size: first, theirs.size: second}.get(file.stat().st_size)
            digest = f"sha256={record_digest(bytes.fromhex(sha256_of(file)))}"
            return {ours.digest: first, theirs.digest: second}.get(digest)
        return None

    required = set[str]().union(*dependencies.values())
    requests = [request for name in stack if name not in required for request in _request(name)]
    setting = Setting(requests, dependencies.__getitem__, outside, last_writer, runs_here, runs_here)
    read = with_libraries(stack, {name: contents(build) for name, build in stack.items()}, platform, catalogue, setting)

    def placed(build: Build) -> Build:
        """With whole paths. Packages in different folders do not overwrite each other."""
        assert build.libraries
        root, facts = found[build.name].root, build.libraries
        provides = {soname: path and str(root / path) for soname, path in facts.provides.items()}
        overlaps = tuple(each for each in facts.overlaps if found[each.other].root == root)
        return replace(build, libraries=replace(facts, provides=provides, overlaps=overlaps))

    return Stack(map(placed, read.values()))


def _files(distribution: Distribution) -> Iterator[File]:
    """A CSV parser is too slow for a whole environment, and no module's path needs quotes."""
    for row in distribution.rows:
        if (".py," in row or ".so" in row) and len(parts := row.split(",")) == 3 and parts[2].isdecimal():
            yield File(parts[0], parts[1], int(parts[2]))


def _named_by(build: Build) -> set[str]:
    return {canonicalize_name(match[0]) for line in build.requires if (match := _NAME.match(line))}


def _request(name: str) -> Iterator[Requirement]:
    with suppress(InvalidRequirement):
        yield Requirement(name)
