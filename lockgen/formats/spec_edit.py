"""Change the requirements in a spec's text, keeping its comments, layout, line ends and byte-order mark."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import tomlkit
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from tomlkit.items import Array

from lockgen.formats.names import SPEC_FILE
from lockgen.formats.spec_file import check_requires
from lockgen.formats.values import canonical, parse_wanted
from lockgen.model.build import Build
from lockgen.model.errors import BadInput, LockgenError, did_you_mean
from lockgen.model.origin import Git, Local, Url, subdirectory_of
from lockgen.model.spec import LocalRequirement, Wanted
from lockgen.model.stack import Stack
from lockgen.projects.project import read_project


def add_requirements(text: str, wanted: Iterable[Wanted], folder: Path | None = None, group: str | None = None) -> str:
    """A package that is there already has its line replaced. With `folder`, local projects are known by name too."""
    document, requires = _parse(text, folder, group)
    added: list[Wanted] = []
    for new in wanted:
        same = [
            index
            for index, old in enumerate(map(parse_wanted, requires.unwrap()))
            if _replaces(new, old, folder) and old not in added
        ]
        if same:
            requires[same[0]] = str(new)
        else:
            requires.append(str(new))
        for index in reversed(same[1:]):
            del requires[index]
        added.append(new)
    return _saved_like(text, document)


def remove_requirements(
    text: str, names: Iterable[str], folder: Path | None = None, locked: Stack | None = None, group: str | None = None
) -> str:
    """Each of `names` is a package, or a path or URL as the spec has it. `locked` tells what a URL holds."""
    document, requires = _parse(text, folder, group)
    labels = [_labels(old, folder) for old in map(parse_wanted, requires.unwrap())]
    doomed: set[int] = set()
    for name in names:
        asked = _labels(parse_wanted(name), None)
        asked |= _locations(locked.get(canonicalize_name(name))) if locked else set()
        matches = {index for index, known in enumerate(labels) if known & asked}
        if not matches:
            fix = did_you_mean(name, set().union(*labels)) or "`lockgen why NAME PKG` says what brings a package in"
            holding = [
                key
                for key, listed in document.get("groups", {}).items()
                if key != group and any(_labels(parse_wanted(each), folder) & asked for each in listed)
            ]
            fix = f"it is in a group: add --group {holding[0]}" if holding else fix
            raise BadInput(
                f"{f'the group {group}' if group else 'the spec'} does not ask for {min(asked)}",
                fix=fix,
                file=(folder or Path()) / SPEC_FILE,
            )
        doomed |= matches
    for index in sorted(doomed, reverse=True):
        del requires[index]
    return _saved_like(text, document)


def _parse(text: str, folder: Path | None, group: str | None) -> tuple[tomlkit.TOMLDocument, Array]:
    check_requires(text, folder or Path())
    document = tomlkit.parse(text.removeprefix("\ufeff").replace("\r\n", "\n"))
    table = document.setdefault("groups", tomlkit.table()) if group else document
    key = (
        next((each for each in table if canonicalize_name(each) == canonicalize_name(group)), group)
        if group
        else "requires"
    )
    requires = table.setdefault(key, tomlkit.array())
    if not requires and "#" not in requires.as_string():
        requires.multiline(True)
    return document, requires


def _saved_like(text: str, document: tomlkit.TOMLDocument) -> str:
    mark = "\ufeff" if text.startswith("\ufeff") else ""
    return mark + document.as_string().replace("\n", "\r\n" if "\r\n" in text else "\n")


def _replaces(new: Wanted, old: Wanted, folder: Path | None) -> bool:
    markers = {each.marker for each in (new, old) if isinstance(each, Requirement) and each.marker}
    return len(markers) < 2 and bool(_labels(new, folder) & _labels(old, folder))


def _labels(wanted: Wanted, folder: Path | None) -> set[str]:
    """What a requirement can be called."""
    if isinstance(wanted, Requirement):
        return {canonicalize_name(wanted.name)}
    if isinstance(wanted, LocalRequirement):
        labels = {wanted.path} | _wheel_name(wanted.path)
        if folder is not None and (folder / wanted.path).is_dir():
            with suppress(LockgenError):
                labels.add(read_project(folder / wanted.path).metadata.name)
        return labels
    url, _, fragment = canonical(wanted).partition("#")
    if not url.startswith("git+"):
        return {url} | _wheel_name(url)
    scheme, _, rest = url.partition("://")
    host, _, path = rest.partition("/")
    repository = path.partition("@")[0].removesuffix(".git")
    if fragment:
        return {f"{scheme}://{host}/{repository}#{fragment}"}
    return {f"{scheme}://{host}/{repository}", canonicalize_name(repository.rpartition("/")[2])}


def _locations(build: Build | None) -> set[str]:
    origin = build.origin if build else None
    if not isinstance(origin, Git | Url | Local):
        return set()
    text = origin.path if isinstance(origin, Local) else f"{'git+' * isinstance(origin, Git)}{origin.url}"
    text += f"#subdirectory={inside}" if (inside := subdirectory_of(origin)) else ""
    return {label for label in _labels(parse_wanted(text), None) if "/" in label}


def _wheel_name(location: str) -> set[str]:
    return {canonicalize_name(location.rpartition("/")[2].partition("-")[0])} if location.endswith(".whl") else set()
