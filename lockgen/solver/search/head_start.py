"""Lets uv fill its cache while resolvelib is still choosing. What it resolves is thrown away."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from lockgen.backends.uv.process import Uv
from lockgen.backends.uv.resolver import UvCompleter
from lockgen.model.completion import UvRequest
from lockgen.model.origin import DEFAULT_INDEX
from lockgen.runtime.runtime import FRESH_SECONDS
from lockgen.solver.search.finder import CandidateFinder

_FEWEST_REQUIREMENTS = 6
"""With fewer, the choice is made before uv would get far."""


@contextmanager
def head_start(finder: CandidateFinder) -> Iterator[None]:
    session, names = finder.session, sorted(finder.roots.names)
    # Behind a further index, a name may be a private one, which the default index must not hear.
    is_worth_it = len(names) >= _FEWEST_REQUIREMENTS and finder.options.explain and session.chain is None
    store, key = session.store("head-starts"), f"{session.public_index_url} {names}"
    if not is_worth_it or session.upgrading != frozenset() or store.get(key, max_age=FRESH_SECONDS):
        yield
        return
    store.put(key, True)
    uv, thread = Uv(session), ThreadPoolExecutor(1)
    thread.submit(_resolve, finder, uv)
    try:
        yield
    finally:
        uv.stop()
        thread.shutdown(wait=False)


def _resolve(finder: CandidateFinder, uv: Uv) -> None:
    """Of wheels alone, so that uv stops at no sdist. A failure shows when the real run meets it."""
    options = finder.options
    rows = ((root, finder.catalogue.package(root.name)) for root in finder.roots.requirements)
    request = UvRequest(
        [root for root, row in rows if not (row and (row.build or row.compiles_at_run_time))],
        finder.target,
        finder.spec.as_of,
        excludes=[*finder.roots.direct, *options.present, *finder.limits.excluded],
        preferences={name: build.version for name, build in options.previous.items()},
        only_binary=[":all:"],
        files=False,
    )
    UvCompleter(finder.session, uv, finder.session.source(DEFAULT_INDEX)).complete(request)
