"""What the default index has for a draft's requirements, on any day."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from lockgen.indexes.releases import Release, releases_for
from lockgen.model.errors import BadInput, Undecided, Unreachable
from lockgen.model.markers import requirements_with
from lockgen.model.target import Target
from lockgen.session import Session

THREADS = 16


def read_ahead(session: Session, names: Iterable[str | None]) -> None:
    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(session.source().files, filter(None, names)))


def matching(session: Session, name: str, versions: SpecifierSet, target: Target) -> list[Release]:
    """Newest first. Pre-releases count only where nothing else matches."""
    files = session.source().files(name)
    allowed = set(versions.filter({file.version for file in files}))
    is_pin = any(clause.operator == "==" and "*" not in clause.version for clause in versions)
    return releases_for((each for each in files if each.version in allowed and (is_pin or not each.yanked)), target)


def is_ready(session: Session, release: Release) -> bool:
    """It needs no compiler: it has a wheel for the target, or binary wheels for no other."""
    if release.wheel:
        return True
    files = session.source().files(release.file.name)
    return not any(each.is_wheel and not each.filename.endswith("any.whl") for each in files)


def has_ready(session: Session, name: str, versions: SpecifierSet, target: Target) -> bool:
    return any(is_ready(session, each) for each in matching(session, name, versions, target))


def nearest_ready(session: Session, name: str, version: Version, target: Target) -> Release | None:
    """The first at or after that version, or else the last before it."""
    ready = [each for each in matching(session, name, SpecifierSet(), target) if is_ready(session, each)]
    later = [each for each in ready if each.version >= Version(version.public)]
    return later[-1] if later else next(iter(ready), None)


def declared_by(session: Session, wanted: Requirement, version: Version, target: Target) -> list[Requirement]:
    """Nothing, where only a build would tell."""
    files = [each for each in session.source().files(wanted.name) if each.version == Version(version.public)]
    listed = releases_for((replace(each, requires_python=None) for each in files), target)
    file = (listed[0].wheel if listed else None) or max(files, key=lambda each: each.is_wheel, default=None)
    try:
        return requirements_with(session.source().metadata(file), target, wanted.extras) if file else []
    except Unreachable:
        raise
    except (BadInput, Undecided):
        return []
