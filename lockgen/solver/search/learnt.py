"""What the import check and real imports have taught the solver, as bounds like the catalogue's."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.version import Version

from lockgen.catalogue.catalogue import Bound
from lockgen.catalogue.schema import Name
from lockgen.model.build import Build
from lockgen.model.imports import NeededName
from lockgen.model.problem import Code
from lockgen.model.stack import Stack
from lockgen.model.versions import outside_of


class ImportBound(Bound):
    need: NeededName


def code_of(bound: Bound) -> Code:
    """That of the problem with a stack that breaks it."""
    return Code.MISSING_NAME if isinstance(bound, ImportBound) else Code.KNOWN_CONFLICT


class LearntImports:
    def __init__(self, known: Mapping[str, Sequence[NeededName]]) -> None:
        self._needs = {name: list(needs) for name, needs in known.items()}

    @property
    def importers(self) -> list[str]:
        return list(self._needs)

    @property
    def known(self) -> dict[str, tuple[NeededName, ...]]:
        return {name: tuple(needs) for name, needs in self._needs.items()}

    def learn(self, importer: str, need: NeededName) -> bool:
        """False if it is known already, or if no choice of versions would meet it."""
        if need in self._needs.get(importer, ()) or _bound(importer, need) is None:
            return False
        self._needs.setdefault(importer, []).append(need)
        return True

    def bounds(self, name: str, version: Version) -> list[ImportBound]:
        return [bound for need in self._needs.get(name, ()) if need.applies(version) and (bound := _bound(name, need))]

    def requirements(self, name: str, version: Version) -> list[Requirement]:
        """What it imports, whether it declares that or not."""
        return list(map(Requirement, providers(self._needs.get(name, ()), version)))

    def attached(self, stack: Stack) -> Stack:
        known = (build for build in stack.values() if build.name in self._needs)
        return stack.with_builds(*(replace(build, imports=tuple(self._needs[build.name])) for build in known))


def providers(needs: Sequence[NeededName], version: Version) -> list[str]:
    """Those of lazy exports too, where any release will do: adding one holds nothing back."""
    applying = (need for need in needs if need.has_range and need.applies(version))
    firm = (need for need in applying if need.use == "import" or (need.use == "lazy" and not need.provided_by))
    return list(dict.fromkeys(need.provider for need in firm if need.provider))


def for_the_record(stack: Stack, previous: Stack) -> Stack:
    """Each build keeps the needs that explain a version: its provider's, or its own.

    An earlier lock's are kept while they hold, since a need that is met is not found again.
    """

    def explaining(build: Build) -> Iterator[NeededName]:
        before = previous.get(build.name)
        for need in dict.fromkeys(
            (*build.imports, *(before.imports if before and before.version == build.version else ()))
        ):
            provider = stack.get(need.provider or "")
            is_met = need.is_met_by(provider.version if provider else None)
            if (is_met and need.has_range) if need.applies(build.version) else (need.came_later and not is_met):
                yield need

    return Stack(replace(build, imports=tuple(explaining(build))) for build in stack.values())


def _bound(importer: str, need: NeededName) -> ImportBound | None:
    """On the provider or, where no release of that would do, on the importer itself."""
    dependency, requires = (
        (need.provider, need.provided_by) if need.has_range else (importer, outside_of([need.needed_by]))
    )
    if dependency is None or requires is None or need.use == "doubtful":
        return None
    return ImportBound(
        package=Name(importer),
        versions=need.needed_by,
        dependency=Name(dependency),
        requires=requires,
        severity="error" if need.use == "import" else "warning",
        prefer=True,
        need=need,
    )
