"""The questions that the import check answers."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache

from lockgen.model.imports import PYTHON, Placeholder
from lockgen.scan.imports import stdlib
from lockgen.scan.imports.graph import Graph, entry_modules, resembles
from lockgen.scan.imports.lookup import Answer, Lookup, Module, lineage, patched
from lockgen.scan.imports.release import ReleaseCode
from lockgen.scan.imports.report import ImportReport, Need

_LAZY_ANNOTATIONS = (3, 14)
_SMALL = 200
_VENDORED = re.compile(r"vendor|third_?party|3rd|extern|bundled|\._?(?:libs?|deps)\.")

Suspect = Callable[[str, str | None], bool]
"""Whether an importer may not fit a provider, both by name. With None: whether to read the importer for its own sake,
since it may need a module that Python or the stack lacks."""


def walk(
    stack: Sequence[ReleaseCode],
    requested: Collection[str],
    python: tuple[int, int],
    suspect: Suspect = lambda importer, provider: True,
    *,
    preferences: bool = True,
    also: Collection[str] = (),
) -> ImportReport:
    """Follow what runs when the requested distributions are imported.

    Any other distribution is followed only if a suspect edge can be reached from it along `ReleaseCode.requires`.
    `also` has modules of theirs that are known to run, though a condition hides that.
    """
    ask = cache(suspect)
    lookup = Lookup(stack)
    entered = _worth_entering(stack, ask) | set(requested)
    report = _walk(stack, lookup, requested, python, ask, entered, preferences, also)
    # A provider may set the name from any module that its import runs, so all of those are read before it is blamed.
    if blamed := {need.provider for need in report.unmet if need.provider} - {PYTHON} - entered:
        report = _walk(stack, lookup, requested, python, ask, entered | blamed, preferences, also)
    return report


def _walk(
    stack: Sequence[ReleaseCode],
    lookup: Lookup,
    requested: Collection[str],
    python: tuple[int, int],
    suspect: Suspect,
    entered: set[str],
    preferences: bool,
    also: Collection[str],
) -> ImportReport:
    graph = Graph(lookup, lambda release: release.name in entered)
    starts = [module for release in stack if release.name in requested for module in entry_modules(release)]
    starts += [
        Module(release, name)
        for release in stack
        if release.name in requested
        for name in also
        if release.modules.get(name)
    ]
    graph.explore(starts)
    exports: set[Module] = set()
    commands = set(filter(_is_loose_script, starts))
    starts = [module for module in starts if module not in commands]
    for module in starts if preferences else ():
        exports |= graph.exports(module)
        if command := lookup.find(module.release.scripts.get(module.release.name, ""), module.release):
            commands.add(command)
    exports |= graph.guarded(requested) if preferences else set()
    graph.explore(exports | commands)
    return _Check(stack, lookup, graph, python, suspect).report(starts, exports, commands)


def _is_loose_script(module: Module) -> bool:
    """A file of the user's in a folder that is no package, such as tools/. It may be long dead."""
    release, top = module.release, module.name.partition(".")[0]
    return bool(release.files and release.files.own_code) and not (release.modules.get(top) or resembles(top, release))


def build_needs(source: ReleaseCode, environment: Sequence[ReleaseCode], python: tuple[int, int]) -> ImportReport:
    """What setup.py needs to run. `source` has `ProjectFiles`, or `SdistFiles` with `as_source`."""
    stack = [source, *environment]
    lookup = Lookup(stack)
    graph = Graph(lookup, lambda release: True)
    starts = [Module(source, "setup")] if source.modules.get("setup") else []
    graph.explore(starts)
    return _Check(stack, lookup, graph, python, lambda importer, provider: True).report(starts, set(), set())


def provides(release: ReleaseCode, module: str, name: str | None = None) -> Answer:
    """Whether `import module`, or `from module import name`, finds it in this release."""
    lookup = Lookup([release])
    answer = lookup.has_module(module)
    if answer is Answer.YES and name:
        answer = lookup.has_name(Module(release, module), name)
    return answer if release.readable else Answer.UNKNOWN


def still_needs(release: ReleaseCode, need: Need) -> Answer:
    """Whether another release of the importer has the same need."""
    graph = Graph(Lookup([release]), lambda _: True)
    starts = entry_modules(release) + [Module(release, name) for name, p in release.modules.items() if p == need.file]
    graph.explore(starts)

    def has_it() -> bool:
        return any(need.dotted in lineage(used) for module in graph.sure for used in _used(module))

    if has_it():
        return Answer.YES
    if not need.required:
        graph.explore({found for module in starts for found in graph.exports(module)} | graph.guarded([release.name]))
    return Answer.YES if has_it() else Answer.NO if starts and release.readable else Answer.UNKNOWN


def file_needs(release: ReleaseCode, need: Need) -> bool:
    """Whether the same file has the same need in another release of the importer."""
    release.reader.open([release])
    modules = (Module(release, name) for name, path in release.modules.items() if path == need.file)
    return any(need.dotted in lineage(used) for module in modules for used in _used(module))


def _used(module: Module) -> Iterator[str]:
    yield from module.summary.attributes | module.summary.annotations
    for _, source, names in module.summary.imports:
        yield from (f"{source}.{name}" for name in names or ["*"])


def _may_vendor(release: ReleaseCode, top: str) -> bool:
    """A lone file of that name in an ordinary package, as setuptools has compat/numpy.py, is no copy of it."""
    if {top, f"_{top}"}.isdisjoint(release.nested):
        return False
    found = {name: path for name, path in release.modules.items() if name.rpartition(".")[2] in (top, f"_{top}")}
    return not found or any(
        not path or "/__init__." in path or _VENDORED.search(name) or not release.modules.get(name.rpartition(".")[0])
        for name, path in found.items()
    )


def _worth_entering(stack: Sequence[ReleaseCode], suspect: Suspect) -> set[str]:
    names = {release.name for release in stack}
    found = {r.name for r in stack if any(suspect(r.name, other) for other in (None, *names.intersection(r.requires)))}
    while more := {release.name for release in stack if not found.isdisjoint(release.requires)} - found:
        found |= more
    # A provider may have moved a module out and left one that cannot be imported. Large ones cost too much to read.
    small = {release.name for release in stack if len(release.modules) < _SMALL}
    return found | {other for r in stack for other in small.intersection(r.requires) if suspect(r.name, other)}


_Found = tuple[str, str | None, str | None, Answer]
"""Module, name, provider, and whether the need is met."""


class _Check:
    def __init__(
        self, stack: Sequence[ReleaseCode], lookup: Lookup, graph: Graph, python: tuple[int, int], suspect: Suspect
    ) -> None:
        self._stack, self._lookup, self._graph, self._python, self._suspect = stack, lookup, graph, python, suspect
        self._patches = {glob for module in graph.sure for glob in module.summary.patches}
        self._extend_path = {module.release for module in graph.sure if module.summary.extends_path}
        self._known: dict[tuple[ReleaseCode, str, str | None, bool], _Found | None] = {}

    def report(self, starts: list[Module], exports: set[Module], commands: set[Module]) -> ImportReport:
        graph = self._graph
        found = {module: self._needs(module) for module in graph.sure}
        absent = [
            m for m in found if m.summary.raises or any(need[2] is None and need[3] is Answer.NO for need in found[m])
        ]
        unusable = graph.importers(absent)
        required = graph.reach(starts, unusable)
        preferred = graph.reach((exports - unusable) | commands, unusable)
        needs = [
            Need(module.release.name, module.path, line, source, name, provider, module in required, met)
            for module in required | preferred
            for (source, name, provider, met), line in found[module].items()
        ]
        needs.sort(key=lambda need: (not need.required, need.importer, need.file, need.line, need.dotted))
        published = (m for m in required if not (m.release.files and m.release.files.own_code))
        raising = sorted((m.release.name, m.path, *m.summary.raises) for m in published if m.summary.raises)
        unread = tuple(release.name for release in self._stack if not release.readable)
        optional = sorted(
            (module.release.name, module.path, line, source)
            for module in graph.reach(exports & unusable, set()) - required
            for (source, _, provider, met), line in found[module].items()
            if provider is None and met is Answer.NO
        )
        placeholders = {name: Placeholder(file, line, text) for name, file, line, text in raising}
        absent_needs = tuple(Need(*where, None, None, False, Answer.NO) for where in optional)
        return ImportReport(tuple(needs), placeholders, unread, absent_needs)

    def _needs(self, module: Module) -> dict[_Found, int]:
        summary = module.summary
        uses: list[tuple[int, str, str | None, bool]] = []
        for line, source, names in summary.imports:
            uses += [(line, source, name, False) for name in names] or [(line, source, None, False)]
        chains = summary.attributes | (summary.annotations if self._python < _LAZY_ANNOTATIONS else {})
        uses += [(line, chain, None, True) for chain, line in chains.items()]
        needs: dict[_Found, int] = {}
        for line, source, name, is_chain in uses:
            key = (module.release, source, name, is_chain)
            if key not in self._known:
                self._known[key] = self._excused(module.release, self._answer(*key))
            if need := self._known[key]:
                needs.setdefault(need, line)
        return needs

    def _answer(self, importer: ReleaseCode, source: str, name: str | None, is_chain: bool) -> _Found | None:
        lookup, top = self._lookup, source.partition(".")[0]
        if top in stdlib.MODULES:
            lacking = stdlib.lacks(f"{source}.{name}" if name else source, self._python)
            if lacking is None:
                return None
            if lacking != top and (is_chain or lacking != source):
                module, _, name = lacking.rpartition(".")
                return module, name, PYTHON, Answer.NO
            if lacking != top or not lookup.find(top, importer):
                return None if is_chain else (lacking, None, PYTHON, Answer.NO)
        owner = lookup.nearest(f"{source}.{name}" if name else source, importer)
        if not owner:
            return None if is_chain else (top, None, None, Answer.NO)
        if not owner.path and owner.name != source and not (name and owner.name == f"{source}.{name}"):
            # Any distribution may add to a namespace package, so what is missing there has no provider.
            missing = lineage(f"{source}.{name}")[owner.name.count(".") + 1]
            if not any(owner.release.modules.get(above) for above in lineage(owner.name)):
                return None if is_chain or owner.release is importer else (missing, None, None, Answer.NO)
        provider = owner.release.name
        if owner.release is importer or not self._suspect(importer.name, provider):
            return None
        if is_chain:
            return self._attribute(importer, source, provider)
        met = lookup.has_module(source, importer)
        if met is Answer.YES and name and (found := lookup.find(source, importer)):
            return source, name, provider, lookup.has_name(found, name)
        return source, None, provider, met

    def _attribute(self, importer: ReleaseCode, chain: str, provider: str) -> _Found | None:
        top, *names = chain.split(".")
        module = self._lookup.find(top, importer)
        while module:
            name = names.pop(0)
            inner = self._lookup.find(f"{module.name}.{name}", importer)
            if not (names and inner) or self._lookup.binds(module, name):
                return module.name, name, provider, self._lookup.has_name(module, name)
            module = inner
        return None

    def _excused(self, importer: ReleaseCode, need: _Found | None) -> _Found | None:
        """Turn NO into UNKNOWN where something may supply the name at run time."""
        if not need or need[3] is not Answer.NO:
            return need
        module, name, provider, _ = need
        top, dotted = module.partition(".")[0], f"{module}.{name}" if name else module
        own_code = bool(importer.files and importer.files.own_code)
        # A pattern that stands for any submodule says nothing of a module's other names.
        patterns = (glob for glob in self._patches if not (name and glob.endswith("*")))
        doubtful = patched(dotted, patterns, self._lookup.nearest(dotted.rpartition(".")[0], importer))
        doubtful |= not name and (own_code or importer in self._extend_path) and top in importer.nested
        if provider in (None, PYTHON) and not name:
            for release in self._stack:
                if not release.readable:
                    doubtful |= resembles(top, release) or (provider is None and release.name in importer.requires)
                elif release.hooks or (release in self._extend_path and release.name in importer.requires):
                    doubtful |= _may_vendor(release, top)
                elif release.files and not release.files.built:
                    doubtful |= resembles(top, release)
        return (module, name, provider, Answer.UNKNOWN) if doubtful else need
