"""A lock's Python packages as other installers must be told of them."""

import hashlib
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

from packaging.utils import parse_wheel_filename
from packaging.version import Version

from lockgen.formats.safe import normal_path
from lockgen.model.build import Artifact
from lockgen.model.lock import Recipe, Resolution
from lockgen.model.urls import public_text
from lockgen.session import Session


@dataclass(frozen=True)
class Package:
    name: str
    version: Version
    """With the label of the wheel's file name, which flash-attn's own metadata lacks."""
    artifact: Artifact
    dependencies: tuple[str, ...] = ()
    recipe: Recipe | None = None
    """None for a wheel."""
    compiled: bool = False

    @property
    def needs_torch_to_build(self) -> bool:
        return self.compiled or (self.recipe is not None and self.recipe.uses_torch)

    @property
    def is_download(self) -> bool:
        return self.artifact.source in ("index", "pytorch", "url")

    @property
    def path(self) -> str:
        return normal_path(self.artifact.location or ".")

    def direct(self, address: str) -> str:
        """The part of a requirement after the @."""
        artifact = self.artifact
        pinned = f"git+{address}@{artifact.commit}" if artifact.source == "git" else address
        fragments = [f"sha256={artifact.sha256}"] if self.is_download else []
        fragments += [f"subdirectory={artifact.subdirectory}"] if artifact.subdirectory else []
        return pinned + ("#" + "&".join(fragments) if fragments else "")


def packages_of(resolution: Resolution) -> list[Package]:
    """Those that pip's side installs: not a base image's, and not conda's."""
    artifacts = {
        name: one.artifact for name, one in resolution.stack.items() if one.artifact and not one.artifact.is_provided
    }
    return [
        Package(
            name,
            parse_wheel_filename(artifact.filename or "")[1] if artifact.is_wheel else resolution.stack[name].version,
            artifact,
            tuple(sorted(other for other in set(resolution.dependencies.get(name, ())) if other in artifacts)),
            None if artifact.is_wheel else resolution.recipes.get(name),
            resolution.stack[name].compiled,
        )
        for name, artifact in artifacts.items()
    ]


def own_address(session: Session, package: Package) -> str:
    """Of a "url" or "git" package: through the user's mirrors, so that another tool can reach it too."""
    location = (package.artifact.location or "").partition("#")[0].removeprefix("git+")
    return public_text(session.settings.rewrite(location))


def addresses_of(
    session: Session, packages: Iterable[Package], known: Mapping[str, str] | None = None
) -> dict[str, str]:
    """By name, for all but local packages. The index is asked for those that are not `known`."""
    from lockgen.artifacts import artifact_url

    def address(package: Package) -> str:
        if package.artifact.source in ("url", "git"):
            return own_address(session, package)
        found = (known or {}).get(package.name) or artifact_url(session, package.name, package.artifact)
        return public_text(session.settings.rewrite(found)).partition("#")[0]

    remote = [package for package in packages if package.artifact.source != "path"]
    with ThreadPoolExecutor(16) as pool:
        return dict(zip((package.name for package in remote), pool.map(address, remote), strict=True))


def filename_in(address: str) -> str:
    return unquote(urlsplit(address).path.rpartition("/")[2])


def short_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]
