"""How a source builds, as far as torch is concerned."""

from dataclasses import astuple, dataclass, replace

from packaging.version import Version

from lockgen.indexes.metadata import read_sdist
from lockgen.model.errors import BadInput, Undecided, Unreachable
from lockgen.model.source import IndexFile
from lockgen.plans.replay.resolving import reachable
from lockgen.projects.project import Project
from lockgen.session import Session

_STORE = "replay-recipes-2"


@dataclass(frozen=True)
class BuildTraits:
    links_torch: bool = False
    imports_torch: bool = False
    has_pyproject: bool | None = None
    """None if the source was not seen. Its build is then taken to find the environment's torch."""
    build_requires: tuple[str, ...] = ()

    @classmethod
    def of(cls, project: Project) -> "BuildTraits":
        return cls(project.compiles_extension, project.imports_torch, project.has_pyproject, project.build_requires)


def recipe_of_sdist(session: Session, file: IndexFile) -> BuildTraits:
    store = session.store(_STORE)
    if (row := store.get(file.sha256 or "")) is None:
        try:
            row = astuple(BuildTraits.of(read_sdist(session, reachable(session, file))))
        except Unreachable:
            raise
        except (Undecided, BadInput):
            row = astuple(BuildTraits())
        if file.sha256:
            store.put(file.sha256, row)
    return catalogued(session, file.name, file.version, BuildTraits(row[0], row[1], row[2], tuple(row[3])))


def catalogued(session: Session, name: str, version: Version, recipe: BuildTraits) -> BuildTraits:
    """The catalogue knows better than a reading of setup.py."""
    row = session.catalogue.package(name, version)
    if row is None or row.unrelated_on_index:
        return recipe
    imports = row.links_torch and (row.build.imports_torch if row.build else recipe.imports_torch)
    return replace(recipe, links_torch=row.links_torch, imports_torch=imports)
