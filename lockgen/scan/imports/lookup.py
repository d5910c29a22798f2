"""Which release of a stack has a module, and whether that module has a name."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from enum import Enum
from fnmatch import fnmatchcase
from types import ModuleType
from typing import NamedTuple

from lockgen.scan.imports.release import ReleaseCode
from lockgen.scan.imports.summary import Summary

_MANY_STARS = 40
_OF_EVERY_MODULE = {*dir(ModuleType("")), *dir(ModuleType), "__builtins__", "__cached__", "__file__", "__path__"}


class Answer(Enum):
    YES = "yes"
    NO = "no"
    UNKNOWN = "unknown"


class Module(NamedTuple):
    release: ReleaseCode
    name: str

    @property
    def path(self) -> str:
        return self.release.modules[self.name]

    @property
    def summary(self) -> Summary:
        return self.release.summary(self.name)

    @property
    def stub(self) -> Summary | None:
        return self.release.summary(self.name, stub=True) if self.name in self.release.stubs else None


def lineage(module: str) -> list[str]:
    """`a`, `a.b` and `a.b.c`, for `a.b.c`."""
    parts = module.split(".")
    return [".".join(parts[: count + 1]) for count in range(len(parts))]


def patched(dotted: str, patterns: Iterable[str], below: Module | None) -> bool:
    """Whether a pattern supplies the name, or a package of it that lies below the last one that has a file."""
    names = lineage(dotted)[below.name.count(".") + 1 if below else 0 :]
    return any(any(fnmatchcase(name, glob) for name in names) if "*" in glob else glob in names for glob in patterns)


class Lookup:
    def __init__(self, stack: Sequence[ReleaseCode]) -> None:
        self._owners: dict[str, list[ReleaseCode]] = defaultdict(list)
        self._answers: dict[tuple[Module, str], Answer] = {}
        for reader in {release.reader for release in stack}:
            reader.open(release for release in stack if release.reader is reader)
        for release in stack:
            for top in (module for module in release.modules if "." not in module):
                self._owners[top].append(release)

    def find(self, module: str, importer: ReleaseCode | None = None) -> Module | None:
        """A file wins over a bare folder, and the importer's own over another's."""
        if importer and importer.modules.get(module):
            return Module(importer, module)
        owners = [r for r in self._owners.get(module.partition(".")[0], ()) if module in r.modules]
        if len(owners) > 1:
            owners.sort(key=lambda r: (not r.modules[module], r is not importer, bool(r.files and r.files.own_code)))
        return Module(owners[0], module) if owners else None

    def nearest(self, module: str, importer: ReleaseCode | None = None) -> Module | None:
        """The module, or else the closest package above it."""
        while module and not (found := self.find(module, importer)):
            module = module.rpartition(".")[0]
        return found if module else None

    def has_module(self, module: str, importer: ReleaseCode | None = None) -> Answer:
        found = self.nearest(module, importer)
        if not found:
            return Answer.NO
        if found.name == module:
            return Answer.NO if found.summary.raises else Answer.YES
        child = module[len(found.name) + 1 :].partition(".")[0]
        above = [package for name in lineage(found.name) if (package := self.find(name, found.release))]
        if not (found.release.files and found.release.files.built) or any(
            patched(module, p.summary.patches, found) for p in above
        ):
            return Answer.UNKNOWN
        # A name of the parent may be a module that something registered, as os.path is.
        return Answer.UNKNOWN if self.binds(found, child) else Answer.NO

    def has_name(self, module: Module, name: str) -> Answer:
        if (module, name) not in self._answers:
            self._answers[module, name] = self._has_name(module, name, frozenset())
        return self._answers[module, name]

    def binds(self, module: Module, name: str) -> bool:
        """Whether the name is, or may hide, something other than a submodule."""
        summary = module.summary
        if name in summary.names or summary.lazy.get(name, (module.name,))[0] != module.name:
            return True
        return self._from_stars(module, summary.stars, name, frozenset({module})) is Answer.YES

    def lazy_names(self, module: Module) -> dict[str, tuple[str, str]]:
        summary = module.summary
        return stub.lazy if summary.lazy_stub and (stub := module.stub) else summary.lazy

    def lazy_source(self, module: Module, name: str) -> tuple[str, str] | None:
        """The module and name that are imported when this name is first used."""
        if source := self.lazy_names(module).get(name):
            return source
        summary = module.summary
        if summary.lazy_stars and name not in summary.names and not self.find(f"{module.name}.{name}", module.release):
            for star in self._likely(module, summary.lazy_stars, name):
                if self._from_stars(module, [star], name, frozenset({module})) is Answer.YES:
                    return star, name
        return None

    def _has_name(self, module: Module, name: str, seen: frozenset[Module]) -> Answer:
        summary = module.summary
        if (
            name in summary.names
            or name in self.lazy_names(module)
            or self.find(f"{module.name}.{name}", module.release)
        ):
            return Answer.YES
        starred = self._from_stars(module, summary.stars + summary.lazy_stars, name, seen | {module})
        if starred is Answer.YES:
            return starred
        stub = module.stub
        if stub and (name in stub.names or name in stub.lazy or name in stub.exported):
            # A stub may outlive a name, so it speaks only where the source cannot.
            is_open = summary.any_name or summary.writes_globals or starred is Answer.UNKNOWN
            return Answer.YES if is_open else Answer.UNKNOWN
        if summary.any_name or name in summary.possible or name in summary.exported or name in _OF_EVERY_MODULE:
            return Answer.UNKNOWN
        if stub and name in summary.refused:
            return Answer.NO
        files = module.release.files
        may_be_built = not (files and files.built) and (not module.path or module.path.endswith("/__init__.py"))
        above = [package for parent in lineage(module.name) if (package := self.find(parent, module.release))]
        patches = [*summary.patches, *(glob for p in above for glob in p.summary.patches if not glob.endswith("*"))]
        # Writes to globals() copy functions and constants, not the vendored packages that the module imports from.
        own = (source.split(".") for _, source, _ in summary.imports if source.startswith(f"{module.name}."))
        may_be_written = summary.writes_globals and not any(name in parts for parts in own)
        if may_be_written or may_be_built or patched(f"{module.name}.{name}", patches, module):
            return Answer.UNKNOWN
        if (summary.lazy_stub and not stub) or any(a in name for a in self._lazy_affixes(module)):
            return Answer.UNKNOWN
        return Answer.UNKNOWN if starred is Answer.NO and self._is_compiled(above[0], name) else starred

    def _is_compiled(self, top: Module, name: str) -> bool:
        """Compiled code may put what it gives the top package into any module, as with torch.sparse.FloatTensor."""
        sources = filter(None, (self.find(star, top.release) for star in top.summary.stars))
        return any(not s.path.endswith(".py") and (stub := s.stub) and name in stub.names for s in sources)

    def _lazy_affixes(self, module: Module) -> list[str]:
        name = module.summary.lazy_class
        visited = set()
        while name and module not in visited:
            visited.add(module)
            source, _, name = module.summary.origins.get(name, "").rpartition(".")
            module = self.find(source, module.release) or module
        return module.summary.affixes if visited else []

    def _likely(self, module: Module, stars: list[str], name: str) -> Iterable[str]:
        """The star imports that may bring a name. Of hundreds, only those that spell it are parsed."""
        if len(stars) < _MANY_STARS or not all(star.startswith(f"{module.name}.") for star in stars):
            module.release.reader.load(found for star in stars if (found := self.find(star, module.release)))
            yield from stars
            return
        alike = [star for star in stars if name.lower().startswith(star.rpartition(".")[2].replace("_", ""))]
        yield from sorted(alike, key=len, reverse=True)
        spelling = {above for found in module.release.mentioning(name, module.name) for above in lineage(found)}
        yield from (star for star in stars if star in spelling)

    def _from_stars(self, module: Module, stars: list[str], name: str, seen: frozenset[Module]) -> Answer:
        answer = Answer.NO
        for star in self._likely(module, stars, name) if stars else ():
            source = self.find(star, module.release)
            if source in seen:
                continue
            if not source:
                # A star import that never runs may be misspelt.
                is_idle = star in module.summary.lazy_stars and star.startswith(f"{module.name}.")
                found = Answer.NO if is_idle else Answer.UNKNOWN
            elif name in source.summary.exported:
                found = Answer.YES
            elif source.summary.exported_is_whole:
                found = Answer.NO
            else:
                found = self._has_name(source, name, seen)
                index = module.summary.documented
                if found is Answer.UNKNOWN and index and name not in index and not source.path.endswith(".py"):
                    found = Answer.NO
            if found is Answer.YES:
                return found
            if found is Answer.UNKNOWN:
                answer = found
        return answer
