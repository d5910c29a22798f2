"""What of a lock goes into one environment, and which of it is built from source."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.utils import canonicalize_name

from lockgen.install.build.cache import build_key
from lockgen.install.build.toolkit import TOOLCHAIN
from lockgen.install.build.wheels import built_build
from lockgen.model.build import TORCH, Artifact, Build
from lockgen.model.errors import BadInput, did_you_mean
from lockgen.model.lock import CondaPackage, Resolution
from lockgen.model.problem import Code, Problem
from lockgen.model.stack import Stack
from lockgen.session import Session

LAYER_CONDA = "opt/conda"


@dataclass(frozen=True)
class Item:
    """A package that uv installs."""

    build: Build
    artifact: Artifact
    """The wheel, or the source that it is built from."""
    identity: str
    """Differs between any two builds."""

    @property
    def from_source(self) -> bool:
        return not self.artifact.is_wheel

    @property
    def is_compiled_extension(self) -> bool:
        return self.from_source and self.build.built_for is not None


@dataclass(frozen=True)
class Selection:
    resolution: Resolution
    folder: Path
    items: Mapping[str, Item]
    conda: Mapping[str, tuple[CondaPackage, ...]]
    """By the conda prefix's place within the environment; "" is the environment itself."""
    without: tuple[str, ...] = ()
    build: tuple[str, ...] = ()

    @property
    def stack(self) -> Stack:
        return self.resolution.stack.without(*self.without).with_builds(*(item.build for item in self.items.values()))

    @property
    def requested(self) -> list[str]:
        return [name for name in self.resolution.roots if name not in self.without]

    def only(self, names: Collection[str]) -> "Selection":
        return replace(self, items={name: item for name, item in self.items.items() if name in names})

    def flags(self) -> list[str]:
        named = (("--without", self.without), ("--build", self.build))
        return [word for flag, names in named for name in names for word in (flag, name)]

    def departures(self) -> list[Problem]:
        """How it differs from the full lock."""
        problems = []
        for name in self.without:
            users = [user for user in self.stack if name in self.resolution.dependencies.get(user, ())]
            need = f"; {', '.join(users)} {'needs' if len(users) == 1 else 'need'} it and may fail" if users else ""
            message = f"{self.resolution.stack[name]} is left out (--without){need}"
            problems.append(Problem.plain(Code.LEFT_OUT, message, "warning" if users else "note", name))
        for name in self.build:
            message = f"{name} is compiled here in place of its locked wheel (--build)"
            problems.append(Problem.plain(Code.BUILT_HERE, message, "note", name))
        return problems


def select(
    session: Session,
    resolution: Resolution,
    folder: Path,
    without: Iterable[str] = (),
    build: Iterable[str] = (),
    identities: Mapping[str, str] | None = None,
) -> Selection:
    """`identities` are those of wheels that were built elsewhere, from sources that are not here."""
    artifacts = resolution.to_install
    left_out = _named("--without", without, resolution, artifacts)
    to_build = tuple(name for name in _named("--build", build, resolution, artifacts) if artifacts[name].is_wheel)
    for name in to_build:
        if name in left_out:
            raise BadInput(f"{name} cannot be both built and left out")
        if name not in resolution.recipes:
            fix = f"add a [build.{name}] table to env.toml and lock again; it has to publish its source"
            raise BadInput(f"the lock holds no recipe for building {name}", fix=fix)
    items = {}
    for name, artifact in artifacts.items():
        if name in left_out:
            continue
        if artifact.is_wheel and name not in to_build:
            items[name] = Item(resolution.stack[name], artifact, f"sha256:{artifact.sha256}")
            continue
        recipe = resolution.recipes[name]
        if recipe.uses_torch and TORCH in left_out:
            raise BadInput(f"{name} is built against torch, which is left out", fix=f"add --without {name}")
        identity = (identities or {}).get(name) or f"built:{build_key(resolution, name, folder)}"
        items[name] = Item(built_build(session, resolution, name), recipe.source, identity)
    conda = {LAYER_CONDA if resolution.target.base else "": resolution.conda}
    conda[TOOLCHAIN] = resolution.toolchains[resolution.runtime_toolchain] if resolution.runtime_toolchain else ()
    return Selection(resolution, folder, items, conda, left_out, to_build)


def _named(flag: str, typed: Iterable[str], resolution: Resolution, installable: Collection[str]) -> tuple[str, ...]:
    names = sorted({str(canonicalize_name(word.strip())) for text in typed for word in text.split(",") if word.strip()})
    for name in names:
        if name not in resolution.stack:
            raise BadInput(f"{flag}: the lock has no Python package called {name}", fix=did_you_mean(name, installable))
        if name not in installable:
            raise BadInput(f"{flag}: {name} comes with {'the base image' if resolution.target.base else 'conda'}")
    return tuple(names)
