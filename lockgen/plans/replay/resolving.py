"""uv's resolver and the index, with their answers kept so that a second check asks nothing."""

from contextlib import suppress
from dataclasses import asdict, astuple, replace
from datetime import datetime, timedelta, timezone
from typing import Any

from packaging.requirements import Requirement
from packaging.version import Version

from lockgen.indexes.releases import Release, releases_for
from lockgen.model.completion import Proof, UvConflict, UvPackage, UvRequest
from lockgen.model.errors import BadInput, Undecided
from lockgen.model.markers import active_requirements
from lockgen.model.metadata import Metadata
from lockgen.model.source import IndexFile
from lockgen.model.target import Target
from lockgen.model.urls import without_credentials
from lockgen.plans.replay.environment import PlanEnvironment
from lockgen.plans.replay.machine import SimulatedMachine
from lockgen.runtime.runtime import FRESH_SECONDS
from lockgen.session import Session

# Raise the number when what is kept changes.
_STORE = "replays-3"
_SETTLED = timedelta(days=1)
"""The past changes only when a release is deleted, so answers about it are kept this long."""


def _max_age(as_of: datetime | None) -> float:
    is_past = as_of is not None and as_of < datetime.now(timezone.utc) - _SETTLED
    return _SETTLED.total_seconds() if is_past else FRESH_SECONDS


def resolve(world: SimulatedMachine, request: UvRequest, further: Session | None = None) -> dict[str, UvPackage]:
    """Raises UvConflict. `further` has the step's own indexes, of which no answer is kept."""
    session, target = world.session, request.target
    request = replace(request, target=Target(target.python, target.platform, target.glibc), skip_unreadable=True)
    if further:
        result = session.once(f"replay {further.chain} {request!r}", lambda: further.completer.complete(request))
        for assumption in result.assumptions:
            world.log.assume(assumption)
        return dict(result.packages)
    key, store = f"{session.public_index_url} {request!r}", session.store(_STORE)

    def ask() -> Any:
        if (kept := store.get(key, max_age=_max_age(request.as_of))) is None:
            try:
                result = session.completer.complete(request)
                kept = [[_package_row(each) for each in result.packages.values()], result.assumptions]
            except UvConflict as conflict:
                kept = asdict(conflict.proof)
            except BadInput as error:
                # Not the plan's fault: an sdist of the index is malformed.
                raise Undecided(*error.problems) from None
            store.put(key, kept)
        return Proof(**kept) if isinstance(kept, dict) else ({row[0]: _package(row) for row in kept[0]}, kept[1])

    answer = session.once(f"replay {key}", ask)
    if isinstance(answer, Proof):
        raise UvConflict(answer)
    for assumption in answer[1]:
        world.log.assume(assumption)
    return dict(answer[0])


def releases(world: SimulatedMachine, name: str, target: Target) -> list[Release]:
    """Newest first, without those that are yanked, and with pre-releases last."""
    session, as_of = world.session, world.setting.as_of
    key = f"releases {session.public_index_url} {name} {target.python} {target.platform} {target.glibc} {as_of}"

    def ask() -> list[Release]:
        store = session.store(_STORE)
        if (rows := store.get(key, max_age=_max_age(as_of))) is None:
            found = releases_for(session.source().files(name), target, as_of)
            rows = [(_file_row(each.wheel), _file_row(each.sdist)) for each in found if not each.file.yanked]
            store.put(key, rows)
        pairs = [(_file(wheel), _file(sdist)) for wheel, sdist in rows]
        listed = [Release(file.version, wheel, sdist) for wheel, sdist in pairs if (file := wheel or sdist)]
        return sorted(listed, key=lambda release: release.version.is_prerelease)

    return session.once(key, ask)


def reachable(session: Session, file: IndexFile) -> IndexFile:
    """What is kept holds no credentials, and its host has not been vouched for in this run."""
    if file.index.url:
        return file
    session.http.trust(file.url)
    return replace(file, url=session.with_login(file.url))


def metadata_of(session: Session, file: IndexFile) -> Metadata:
    return session.source(file.index).metadata(reachable(session, file))


def limits_on(name: str, dependent: UvPackage, session: Session, environment: PlanEnvironment) -> list[Requirement]:
    installed = environment.packages.get(dependent.name)
    requires = installed.metadata.requires if installed and installed.metadata else ()
    with suppress(Undecided):
        requires = metadata_of(session, dependent.file).requires if dependent.file else requires
    return [each for each in active_requirements(requires, environment.target, dependent.extras) if each.name == name]


def _file_row(file: IndexFile | None) -> list[Any] | None:
    if file is None:
        return None
    return [file.name, str(file.version), file.filename, without_credentials(file.url), *astuple(file)[4:-1]]


def _file(row: list[Any] | None) -> IndexFile | None:
    return IndexFile(row[0], Version(row[1]), *row[2:]) if row else None


def _package_row(package: UvPackage) -> list[Any]:
    return [package.name, str(package.version), _file_row(package.file), package.dependencies, package.extras]


def _package(row: list[Any]) -> UvPackage:
    return UvPackage(row[0], Version(row[1]), _file(row[2]), tuple(row[3]), tuple(row[4]))
