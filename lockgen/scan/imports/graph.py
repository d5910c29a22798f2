"""Which modules an import runs, across a stack."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import groupby

from lockgen.scan.imports import stdlib
from lockgen.scan.imports.files import NOT_LIBRARY
from lockgen.scan.imports.lookup import Lookup, Module, lineage
from lockgen.scan.imports.release import ReleaseCode

_MOST_LAZY_MODULES = 80


def entry_modules(release: ReleaseCode) -> list[Module]:
    """What `import` of a distribution means: the package named after it, or else each public one."""
    release.reader.open([release])
    files = {name: path for name, path in release.modules.items() if path and not path.endswith(".pyi")}
    if release.files and release.files.own_code:
        return [Module(release, name) for name in files if NOT_LIBRARY.isdisjoint(name.split("."))]
    outermost = [name for name in files if not any(above in files for above in lineage(name)[:-1])]
    public = [n for n in outermost if not any(part.startswith("_") or part in NOT_LIBRARY for part in n.split("."))]
    named = [name for name in public if _plain(name) == _plain(release.name)]
    # Loose files in a bare folder are as often scripts as modules.
    others = [name for name in public if "." not in name or "/__init__." in files[name]]
    alike = [name for name in others if resembles(name, release)]
    return [Module(release, name) for name in named or alike or others]


def resembles(module: str, release: ReleaseCode) -> bool:
    return _plain(module) in _plain(release.name) or _plain(release.name) in _plain(module)


def _plain(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))


class Graph:
    def __init__(self, lookup: Lookup, enters: Callable[[ReleaseCode], bool]) -> None:
        self._lookup, self._enters = lookup, enters
        self.sure: dict[Module, set[Module]] = {}
        """What each visited module imports."""
        self.lazy: dict[Module, set[Module]] = {}
        """What it imports through lazy names, which give way to stand-ins when an optional dependency is absent."""

    def explore(self, starts: Iterable[Module]) -> None:
        wave = set(starts) - self.sure.keys()
        while wave:
            self._load(wave)
            # Telling a submodule from a name takes its package, so those are read together too.
            sources = {(source, module.release) for module in wave for _, source, _ in module.summary.imports}
            self._load({found for source, importer in sources if (found := self._entered(source, importer))})
            for module in wave:
                self.sure[module] = set(self._imports(module))
            # Lazy names are looked up in what was just imported, so that is read first, all at once.
            self._load({found for module in wave for found in self.sure[module]})
            for module in wave:
                self.lazy[module] = set(self._lazy_imports(module))
            wave = {found for module in wave for found in self.sure[module] | self.lazy[module]} - self.sure.keys()

    def reach(self, starts: Iterable[Module], unusable: set[Module]) -> set[Module]:
        found = set(starts)
        pending = list(found)
        while pending:
            module = pending.pop()
            new = (self.sure[module] | (self.lazy[module] - unusable)) - found
            found |= new
            pending += new
        return found

    def importers(self, modules: Iterable[Module]) -> set[Module]:
        """These modules, and all that cannot be imported without one of them."""
        users = defaultdict(list)
        for module, imported in self.sure.items():
            for other in imported:
                users[other].append(module)
        found = set(modules)
        pending = list(found)
        while pending:
            new = set(users[pending.pop()]) - found
            found |= new
            pending += new
        return found

    def exports(self, module: Module, names: Iterable[str] | None = None, depth: int = 0) -> set[Module]:
        """The modules behind a package's lazy names. Of hundreds, as in a zoo of models, only those nearest the top."""
        lazy = self._lookup.lazy_names(module)
        behind: dict[Module, list[str]] = defaultdict(list)
        for source, name in (lazy[name] for name in (lazy if names is None else names) if name in lazy):
            found = self._lookup.find(f"{source}.{name}", module.release) or self._lookup.find(source, module.release)
            if found and found.release is module.release and found != module and not name.startswith("_"):
                behind[found].append(name)

        def rank(found: Module) -> tuple[int, bool]:
            return found.name.count("."), "/__init__." in found.path

        kept: list[Module] = []
        for _, group in groupby(sorted(behind, key=rank), key=rank):
            if len(more := kept + list(group)) > _MOST_LAZY_MODULES:
                break
            kept = more
        self._load(set(kept))
        return set(kept).union(*(self.exports(found, behind[found], depth + 1) for found in kept if depth < 4))

    def guarded(self, releases: Collection[str]) -> set[Module]:
        """What the visited modules of these releases import of their own, if a feature is there."""
        visited = (module for module in self.sure if module.release.name in releases)
        return {Module(m.release, name) for m in visited for name in m.summary.guarded if name in m.release.modules}

    def _load(self, modules: set[Module]) -> None:
        if modules:
            next(iter(modules)).release.reader.load(modules)

    def _entered(self, name: str, importer: ReleaseCode) -> Module | None:
        if name.partition(".")[0] in stdlib.MODULES:
            return None
        found = self._lookup.find(name, importer)
        return found if found and self._enters(found.release) else None

    def _imports(self, module: Module) -> Iterator[Module]:
        summary, release = module.summary, module.release
        wanted = [module.name.rpartition(".")[0]]
        for _, source, names in summary.imports:
            wanted.append(source)
            wanted += (f"{source}.{name}" for name in names if self._is_submodule(source, name, release))
        if summary.folder is not None:
            package = module.name if "/__init__." in module.path else wanted[0]
            siblings = (name for name in release.modules if name.rpartition(".")[0] == package)
            wanted += (name for name in siblings if name.endswith(summary.folder) and "._" not in name[len(package) :])
        return (found for name in set(wanted) if (found := self._entered(name, release)))

    def _is_submodule(self, source: str, name: str, importer: ReleaseCode) -> bool:
        if not self._entered(f"{source}.{name}", importer):
            return False
        package = self._lookup.find(source, importer)
        return not (package and name in package.summary.names)

    def _lazy_imports(self, module: Module) -> Iterator[Module]:
        chains = module.summary.attributes | module.summary.annotations
        used = [(source, names) for _, source, names in module.summary.imports if names]
        used += [(parts[0], parts[1:2]) for parts in (chain.split(".") for chain in chains)]
        for source, names in used:
            first = self._entered(source, module.release)
            if not first or not (first.summary.lazy or first.summary.lazy_stars or first.summary.lazy_stub):
                continue
            for name in names:
                owner: Module | None = first
                visited = set()
                while owner and owner not in visited and (origin := self._lookup.lazy_source(owner, name)):
                    visited.add(owner)
                    name = origin[1]
                    owner = self._entered(".".join(origin), owner.release) or self._entered(origin[0], owner.release)
                    if owner:
                        yield owner
