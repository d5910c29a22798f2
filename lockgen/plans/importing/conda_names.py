"""Where the packages that a plan takes from conda come from instead."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.version import Version

from lockgen.model.markers import parse_requirement
from lockgen.plans.importing.draft import SpecDraft, SpecEntry, some_of
from lockgen.plans.importing.listings import read_ahead
from lockgen.plans.read.conda import CondaSpec
from lockgen.session import Session

FROM_CONDA = "The plan took it from conda."
_FEWEST_BUILD_STRINGS = 5


def is_export(session: Session, specs: Iterable[CondaSpec]) -> bool:
    """Nobody types a build string for each package, or pins the C runtime."""
    pinned = [spec for spec in specs if spec.versions]
    if any(session.catalogue.plans.matches("conda-exported", spec.name) for spec in pinned):
        return True
    return sum(bool(spec.build) and "*" not in spec.build for spec in pinned) >= _FEWEST_BUILD_STRINGS


def for_pip(spec: CondaSpec, name: str) -> Requirement | None:
    """None where pip has no way to say it, as with "or"."""
    limits = re.sub(r"(==\d+\.\d+\.\d+)\.\*", r"\1", re.sub(r"(^|,)(?=\d)", r"\1==", spec.versions))
    return parse_requirement(name + limits)


def from_the_index(session: Session, draft: SpecDraft, specs: list[CondaSpec], *, exported: bool) -> SpecDraft:
    """Moves the Python packages among `specs` to the index. Of an export, the rest is left out."""
    facts = session.catalogue.plans
    python = [spec for spec in specs if _may_be_python(session, spec)]
    read_ahead(session, (spec.distribution for spec in python))
    found = {spec.name: wanted for spec in python if (wanted := _same_release(session, spec))}
    taken = {entry.name for entry in draft.entries if entry.role != "inner"}
    entries = {
        wanted.name: SpecEntry(wanted, (str(place), FROM_CONDA), place=place, from_conda=True, dumped=exported)
        for spec in python
        if (wanted := found.get(spec.name)) and wanted.name not in taken and (place := spec.word.place)
    }
    conda = tuple(text for text in draft.spec.conda if not exported and text.split()[0] not in found)
    draft = replace(draft, spec=replace(draft.spec, conda=conda), entries=(*entries.values(), *draft.entries))
    if found:
        draft = draft.noting(f"These come from the index in place of conda: {some_of(list(found))}.")
    if not exported:
        return draft
    rest = [spec for spec in specs if spec.name not in found]
    lost = [spec.name for spec in rest if spec.build.startswith("py") and not facts.matches("conda-system", spec.name)]
    draft = draft.leaving_out(lost, "conda packages that the index does not have", "warning")
    system = [spec.name for spec in rest if spec.name not in lost]
    return draft.leaving_out(system, "the export's build strings, and its system libraries and programs")


def _may_be_python(session: Session, spec: CondaSpec) -> bool:
    if spec.build and "*" not in spec.build:
        is_mapped = spec.name in session.catalogue.plans.by_conda_name
        return (is_mapped or "py" in spec.build) and not session.catalogue.plans.matches("conda-own", spec.name)
    return not any(session.catalogue.plans.matches(each, spec.name) for each in ("conda-system", "conda-own"))


def _same_release(session: Session, spec: CondaSpec) -> Requirement | None:
    """A name proves little, so the index must have the version too, or another patch of it."""
    for name in _spellings(spec):
        files = session.source().files(name)
        versions = {file.version for file in files if not _is_unrelated(session, name, file.version)}
        wanted = for_pip(spec, name) or Requirement(name)
        if (version := spec.version) and (spec.build or len(version.release) > 2):
            # opencv 4.5.2 is opencv-python 4.5.2.54.
            near = _starting(versions, version.release) or _starting(versions, version.release[:2])
            if version in versions or near:
                return Requirement(f"{name}=={version if version in versions else max(near)}")
        elif any(wanted.specifier.filter(versions)) and (version or any(file.is_wheel for file in files)):
            return wanted
    return None


def _is_unrelated(session: Session, name: str, version: Version) -> bool:
    row = session.catalogue.package(name, version)
    return bool(row and row.unrelated_on_index)


def _starting(versions: set[Version], release: tuple[int, ...]) -> list[Version]:
    return [each for each in versions if (*each.release, 0, 0)[: len(release)] == release and not each.is_prerelease]


def _spellings(spec: CondaSpec) -> Iterator[str]:
    yield spec.distribution
    # conda's way to tell a binding from its library. Only a version can confirm such a guess.
    if spec.version and (short := re.sub(r"^python-|-(python|base)$", "", spec.distribution)) != spec.distribution:
        yield short
