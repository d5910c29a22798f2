"""Which imports may have gone stale, told from upload dates. The others are not worth reading."""

from collections.abc import Mapping
from datetime import datetime, timedelta

from packaging.requirements import Requirement

from lockgen.indexes.seen import seen_files
from lockgen.model.completion import UvRequest
from lockgen.model.errors import LockgenError
from lockgen.model.stack import Stack
from lockgen.model.target import Target
from lockgen.runtime.concurrency import in_parallel
from lockgen.scan.imports.history import History
from lockgen.scan.imports.walk import Suspect
from lockgen.session import Session

_OLD = timedelta(days=180)
"""A release this far behind the stack's newest may count on a module that Python or setuptools has since dropped."""
_WORTH_UV = 20
"""For this many packages, one run of uv is quicker than their listings."""


def suspects_by_date(
    session: Session,
    history: History,
    stack: Stack,
    dates: Mapping[str, datetime | None],
    target: Target,
    as_of: datetime | None,
) -> Suspect:
    """An importer is suspect unless it has the release of a provider that was current when it was published."""
    latest = max(filter(None, dates.values()), default=None)
    dated = [name for name in stack if dates[name]]
    newest = _at_their_newest(session, stack, dated, target, as_of) if len(dated) >= _WORTH_UV else set()
    in_parallel(history.releases, [name for name in dated if name not in newest])

    def suspect(importer: str, provider: str | None) -> bool:
        if not (when := dates[importer]) or not latest:
            return True
        if provider is None:
            return when < latest - _OLD
        if not (published := dates[provider]):
            return True
        if provider in newest:
            return published > when
        then = history.current_at(provider, when)
        return not then or then.version.public != stack[provider].version.public

    return suspect


def _at_their_newest(
    session: Session, stack: Stack, names: list[str], target: Target, as_of: datetime | None
) -> set[str]:
    """Of those that uv has just seen: it still has their listings."""
    seen = seen_files(session)
    wheels = [stack[name] for name in names if (file := stack[name].artifact) and file.is_wheel and file in seen]
    wanted = [Requirement(f"{build.name}>={build.version.public}") for build in wheels]
    request = UvRequest(wanted, target, as_of, only_binary=[":all:"], no_deps=True, files=False)
    try:
        found = session.completer.complete(request).packages if wanted else {}
    except LockgenError:
        return set()
    return {name for name, package in found.items() if package.version == stack[name].version}
