"""The day whose build tools suit an old sdist."""

from collections.abc import Iterable
from datetime import datetime, timedelta, timezone

from lockgen.model.build import Build
from lockgen.model.origin import FROM_DEFAULT_INDEX
from lockgen.model.spec import Spec
from lockgen.model.stack import Stack
from lockgen.scan.imports.sources import file_on_index
from lockgen.session import Session

_OLD = timedelta(days=730)
_GRACE = timedelta(days=180)
"""An sdist goes on being built with newer tools for a while, and a tool takes that long to serve a new Python."""
_FIRST_DAY = datetime(2020, 1, 1, tzinfo=timezone.utc)
"""Earlier tools lack the hooks that builds are run through."""


def day_of_its_tools(session: Session, spec: Spec, stack: Stack, source: Build, used: Iterable[str]) -> datetime | None:
    """None where the spec's own date will do. The tools must also know the Python, and the compiled packages of the
    stack that the build uses: Cython 0.29 cannot read the headers of NumPy 2."""
    python = session.catalogue.plans.python(spec.target.python)
    if source.origin != FROM_DEFAULT_INDEX or not python:
        return None
    compiled = (stack[name] for name in used if name in stack and not (stack[name].filename or "").endswith("any.whl"))
    files = [file_on_index(session, build) for build in (source, *compiled)]
    days = [file.uploaded for file in files if file and file.uploaded]
    now = spec.as_of or datetime.now(timezone.utc)
    if len(days) < len(files) or now - days[0] < _OLD:
        return None
    day = max(max(*days, python.released) + _GRACE, _FIRST_DAY)
    return day if day < now else None
