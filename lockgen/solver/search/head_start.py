"""Fetches what the search is likely to ask for, while it runs. A failure shows when the search itself meets it."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from packaging.requirements import Requirement

from lockgen.backends.uv.process import Uv
from lockgen.backends.uv.resolver import UvCompleter
from lockgen.model.completion import UvRequest
from lockgen.model.markers import requirements_with
from lockgen.model.origin import DEFAULT_INDEX
from lockgen.runtime.runtime import FRESH_SECONDS
from lockgen.solver.search.finder import CandidateFinder

_FEWEST_REQUIREMENTS = 6
"""With fewer, the choice is made before uv would get far."""


@contextmanager
def head_start(finder: CandidateFinder) -> Iterator[None]:
    uv = Uv(finder.session) if _is_worth_uv(finder) else None
    threads, asked = ThreadPoolExecutor(16), set[Requirement]()

    def ask(requirements: Iterable[Requirement]) -> None:
        for requirement in (each for each in requirements if each not in asked):
            asked.add(requirement)
            threads.submit(fetch, requirement)

    def fetch(requirement: Requirement) -> None:
        fitting = (each for each in finder.candidates(requirement.name) if each.version in requirement.specifier)
        if first := next((each for each in fitting if not each.version.is_prerelease), None):
            brought = requirements_with(finder.metadata(first), finder.target, requirement.extras)
            ask(each for each in brought if finder.is_coupled(each.name))
            finder.builds(first)

    if uv:
        threads.submit(_fill_uvs_cache, finder, uv)
    ask(finder.roots.requirements)
    try:
        yield
    finally:
        if uv:
            uv.stop()
        threads.shutdown(wait=False, cancel_futures=True)


def _is_worth_uv(finder: CandidateFinder) -> bool:
    """True once for as long as listings are kept."""
    session, names = finder.session, sorted(finder.roots.names)
    # Behind a further index, a name may be a private one, which the default index must not hear.
    if len(names) < _FEWEST_REQUIREMENTS or session.chain or not finder.options.explain:
        return False
    store, key = session.store("head-starts"), f"{session.public_index_url} {names}"
    if session.upgrading != frozenset() or store.get(key, max_age=FRESH_SECONDS):
        return False
    store.put(key, True)
    return True


def _fill_uvs_cache(finder: CandidateFinder, uv: Uv) -> None:
    """With a resolution of wheels alone, so that uv stops at no sdist. The answer is thrown away."""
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
