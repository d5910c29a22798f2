"""A lock's Python packages as other installers must be told of them, and how their files differ from that."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from urllib.parse import unquote, urlsplit

from packaging.utils import parse_wheel_filename
from packaging.version import Version

from lockgen.formats.consistency import drift
from lockgen.formats.names import LOCK_FILE
from lockgen.formats.safe import normal_path
from lockgen.model.build import Artifact
from lockgen.model.groups import comes_with
from lockgen.model.lock import Recipe, Resolution
from lockgen.model.origin import FROM_DEFAULT_INDEX, Git, Local, Origin, Url, subdirectory_of
from lockgen.model.problem import Problem
from lockgen.model.urls import public_text
from lockgen.runtime.concurrency import in_parallel
from lockgen.session import Session


@dataclass(frozen=True)
class PipPackage:
    name: str
    version: Version
    """With the label of the wheel's file name, which flash-attn's own metadata lacks."""
    artifact: Artifact
    dependencies: tuple[str, ...] = ()
    recipe: Recipe | None = None
    """None for a wheel."""
    compiled: bool = False
    groups: tuple[str, ...] = ()
    """Empty for one that is always installed."""

    @property
    def needs_torch_to_build(self) -> bool:
        return self.compiled or (self.recipe is not None and self.recipe.uses_torch)

    @property
    def origin(self) -> Origin:
        return self.artifact.origin

    @property
    def path(self) -> str | None:
        """Of a local package."""
        return normal_path(self.origin.path or ".") if isinstance(self.origin, Local) else None

    @property
    def url(self) -> str | None:
        """Of a repository, or of a file that no index lists. Before mirrors."""
        return self.origin.url.partition("#")[0].removeprefix("git+") if isinstance(self.origin, Git | Url) else None

    def direct(self, url: str) -> str:
        """The part of a requirement after the @."""
        pinned = f"git+{url}@{self.origin.commit}" if isinstance(self.origin, Git) else url
        fragments = [f"sha256={self.artifact.sha256}"] if self.artifact.is_download else []
        fragments += [f"subdirectory={inside}"] if (inside := subdirectory_of(self.origin)) else []
        return pinned + ("#" + "&".join(fragments) if fragments else "")


def build_tools_of(packages: Iterable[PipPackage]) -> list[PipPackage]:
    """The build requirements that are not the default index's."""
    tools = (tool for package in packages if package.recipe for tool in package.recipe.requires)
    return [
        PipPackage(one.name, one.version, one.artifact)
        for one in tools
        if one.artifact and one.origin != FROM_DEFAULT_INDEX
    ]


def packages_of(resolution: Resolution) -> list[PipPackage]:
    artifacts = resolution.to_install
    return [
        PipPackage(
            name,
            _wheel_version(artifact.filename or "") if artifact.is_wheel else resolution.stack[name].version,
            artifact,
            tuple(
                sorted(
                    other
                    for other in set(resolution.dependencies.get(name, ()))
                    if other in artifacts and comes_with(resolution, name, other)
                )
            ),
            None if artifact.is_wheel else resolution.recipes.get(name),
            resolution.stack[name].compiled,
            resolution.only_in.get(name, ()),
        )
        for name, artifact in artifacts.items()
    ]


@cache
def _wheel_version(filename: str) -> Version:
    return parse_wheel_filename(filename)[1]


def urls_of(session: Session, packages: Iterable[PipPackage], known: Mapping[str, str] | None = None) -> dict[str, str]:
    """By name, for all but local packages, through the user's mirrors. The index is asked for those not `known`."""
    from lockgen.artifacts import artifact_url

    def url(package: PipPackage) -> tuple[str, str]:
        found = package.url or (known or {}).get(package.name) or artifact_url(session, package.name, package.artifact)
        return package.name, public_text(session.settings.rewrite(found)).partition("#")[0]

    return dict(in_parallel(url, [package for package in packages if not package.path]))


def filename_in(url: str) -> str:
    return unquote(urlsplit(url).path.rpartition("/")[2])


def short_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]


Facts = Mapping[str, object]
"""What a file says of one package, by a name fit for a message: "version", "sha256" and so on."""


def differences(file: str, found: Iterable[tuple[str, Facts]], expected: Mapping[str, Facts]) -> Iterator[Problem]:
    """At most one problem for a package: the first of its facts that differs."""
    seen: set[str] = set()
    for name, facts in found:
        if name in seen:
            yield drift(f"{file} lists {name} twice", name)
        elif name not in expected:
            yield drift(f"{file} has {name}, which is not in {LOCK_FILE}", name)
        elif fact := next((fact for fact in expected[name] if facts.get(fact) != expected[name][fact]), None):
            there, here = facts.get(fact) or "none", expected[name][fact] or "none"
            yield drift(f"the {fact} of {name} is {there} in {file}, but {here} in {LOCK_FILE}", name)
        seen.add(name)
    for name in sorted(expected.keys() - seen):
        yield drift(f"{file} lacks {name}, which is in {LOCK_FILE}", name)
