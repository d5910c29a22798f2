"""Gives the rules what only Python code can tell: the names that a stack's packages import and do not find."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict, astuple, dataclass, field, replace
from datetime import datetime
from itertools import chain
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from lockgen import __version__
from lockgen.model.build import Build
from lockgen.model.imports import PYTHON, NeededName, Placeholder
from lockgen.model.markers import active_requirements, parse_requirement
from lockgen.model.origin import Conda, FromImage, Git, Local
from lockgen.model.stack import Stack
from lockgen.model.target import Target
from lockgen.runtime.concurrency import in_parallel
from lockgen.scan.imports.asserted import AssertedBound, asserted_bounds
from lockgen.scan.imports.dates import suspects_by_date
from lockgen.scan.imports.files import Files
from lockgen.scan.imports.history import History
from lockgen.scan.imports.lookup import Answer
from lockgen.scan.imports.release import Reader
from lockgen.scan.imports.report import Need
from lockgen.scan.imports.sources import file_on_index, files_of
from lockgen.scan.imports.summary import FORMAT
from lockgen.scan.imports.walk import walk
from lockgen.session import Session

_STORE = "imports"
_MOST_BISECTIONS = 12
"""For one importer and provider. A name that the range found so far covers costs none."""


@dataclass(frozen=True)
class ImportCheck:
    session: Session
    target: Target
    as_of: datetime | None = None
    folder: Path = Path()
    """Local paths start here."""
    is_whole: bool = True
    """Nothing else is installed, so a module that no package has is missing for sure."""
    installed: Mapping[Build, Files | None] = field(default_factory=dict)
    """Code to read in place of the index's, which is not asked for their dates either."""

    def read(self, stack: Stack, requested: Collection[str], dependencies: Mapping[str, Collection[str]]) -> Stack:
        """The same builds, with `imports` and `placeholder` added. Raises Unreachable if the index is."""
        with self.history() as (reader, history):
            unmet, optional, placeholders, asserted = self._walk(reader, history, stack, requested, dependencies)
            stack = _with_asserted(stack, asserted)
            for name in dict.fromkeys(need.importer for need in unmet):
                own = [need for need in unmet if need.importer == name]
                found = (each for each in self._explained(history, stack, own) if each not in stack[name].imports)
                stack = stack.with_builds(replace(stack[name], imports=(*stack[name].imports, *found)))
            for absent in {(need.importer, need.module): need for need in reversed(optional)}.values():
                importer = stack[absent.importer]
                if need := self._once_brought(history, importer, absent, dependencies.get(importer.name, ())):
                    stack = stack.with_builds(replace(importer, imports=(*importer.imports, need)))
        return stack.with_builds(*(replace(stack[name], placeholder=each) for name, each in placeholders.items()))

    @contextmanager
    def history(self) -> Iterator[tuple[Reader, History]]:
        session = self.session
        with session.progress.task("Checking imports") as advance, Reader(session.store(_STORE), advance) as reader:
            yield reader, History(session, reader, self.target, self.as_of)

    def _walk(
        self,
        reader: Reader,
        history: History,
        stack: Stack,
        requested: Collection[str],
        dependencies: Mapping[str, Collection[str]],
    ) -> tuple[list[Need], list[Need], dict[str, Placeholder], list[AssertedBound]]:
        store, python = self.session.store(_STORE), (3, self.target.python.minor)
        on_disk = {build.name: files.key if files else "" for build, files in self.installed.items()}
        contents = [
            (str(b), on_disk.get(b.name, b.artifact), sorted(dependencies.get(n, ()))) for n, b in stack.items()
        ]
        rows = (self.session.catalogue.package(name, stack[name].version) for name in requested if name in stack)
        also = sorted(module for row in rows if row for module in row.imports if "." in module)
        key = f"walk-4 {__version__} {FORMAT} {python} {sorted(requested)} {self.session.public_index_url} {contents}"
        key += "".join(also)
        may_change = any(on_disk[n] is None if n in on_disk else isinstance(stack[n].origin, Local) for n in stack)
        if may_change or (kept := store.get(key)) is None:
            with ThreadPoolExecutor(16) as workers:
                sources = list(workers.map(self._files, stack.values()))
                dated = workers.map(lambda build: None if build.name in on_disk else self._date(build), stack.values())
                dates = dict(zip(stack, dated, strict=True))
                pairs = zip(stack, sources, strict=True)
                code = [reader.release(name, files, dependencies.get(name, ())) for name, files in pairs]
                suspecting = workers.submit(
                    suspects_by_date, self.session, history, stack, dates, self.target, self.as_of
                )
                reader.open(code)
            suspect = suspecting.result()
            report = walk(code, requested, python, suspect, also=also)
            files_by_name = dict(zip(stack, sources, strict=True))
            at_run_time = (need for need in report.unmet if not _is_directive(need, files_by_name.get(need.importer)))
            kept = {
                "unmet": [asdict(need) | {"met": None} for need in at_run_time],
                "optional": [asdict(need) | {"met": None} for need in report.optional],
                "asserted": list(asserted_bounds(code)),
                "placeholders": {name: astuple(each) for name, each in report.placeholders.items()},
            }
            if not (may_change or any(release.failed for release in code)):
                store.put(key, kept)
        unmet, optional = ([Need(**row | {"met": Answer.NO}) for row in kept[part]] for part in ("unmet", "optional"))
        placeholders = {name: Placeholder(*row) for name, row in kept["placeholders"].items()}
        return unmet, optional, placeholders, [AssertedBound(*row) for row in kept["asserted"]]

    def _files(self, build: Build) -> Files | None:
        return self.installed[build] if build in self.installed else files_of(self.session, build, self.folder)

    def _date(self, build: Build) -> datetime | None:
        if isinstance(build.origin, Local | Git | Conda | FromImage):
            return None
        file = file_on_index(self.session, build)
        return file.uploaded if file else None

    def _is_source(self, build: Build) -> bool:
        files = self._files(build)
        return not (files and files.built)

    def _explained(self, history: History, stack: Stack, unmet: Sequence[Need]) -> list[NeededName]:
        """The needs of one importer that limit a provider, each with the releases that meet it."""
        importer, needs = stack[unmet[0].importer], list[NeededName]()
        is_own, when = isinstance(importer.origin, Local), self._date(importer)
        for found in unmet:
            use = "import" if found.required else "lazy"
            need = NeededName(found.module, found.name, found.file, found.line, found.provider, use=use)  # type: ignore[arg-type]
            if found.provider in (None, PYTHON) and not found.name:
                provider = self._provider_of(history, importer, need)
                # A backport may be newer than the as-of date.
                if provider and (found.provider is None or history.releases(provider)):
                    need = replace(need, provider=provider)
            if need.provider == importer.name:
                continue
            earlier = [each for each in needs if each.provider == need.provider]
            if len(earlier) >= _MOST_BISECTIONS or any(_covers(history, each, need) for each in earlier):
                continue
            if need.provider == PYTHON:
                need = history.with_pythons(need)
            elif need.provider and need.provider in stack and (found.provider or stack[need.provider].artifact):
                if found.provider != need.provider and isinstance(stack[need.provider].origin, Conda | FromImage):
                    continue
                need = history.with_providers(need, stack[need.provider].version, when)
                need = need if need.nearest else replace(need, use="doubtful")
            elif not found.required or self.target.base:
                continue
            else:
                need = undeclared(history, need, when, may_guess=not is_own)
                if not (need.provider or need.namesake or is_own) and self._is_source(importer):
                    # Its build may make the module, as flash-attn's does flash_attn_2_cuda.
                    continue
                need = need if self.is_whole and not is_own else replace(need, use="doubtful")
            if need.use != "doubtful" and not isinstance(importer.origin, Local | Git):
                need = replace(need, needed_by=history.needed_by(importer, found, need))
            if need.use != "doubtful" or found.required:
                needs.append(need)
        return needs

    def _once_brought(
        self, history: History, importer: Build, found: Need, dependencies: Collection[str]
    ) -> NeededName | None:
        """A module that came with a dependency when the importer was published was not meant to be optional."""
        if importer in self.installed or self.target.base or not self.is_whole:
            return None
        name = self.session.catalogue.provider_of(found.module) or canonicalize_name(found.module)
        store, key = self.session.store(_STORE), f"{importer} {name} {sorted(dependencies)} {self.target} {self.as_of}"
        key = f"never brought {self.session.public_index_url} {key}"
        if store.get(key) or not (when := self._date(importer)):
            return None
        if not any(each.name == name for each in self._brought(history, dependencies, when)):
            store.put(key, True)
            return None
        need = NeededName(found.module, None, found.file, found.line, name, use="lazy")
        need = undeclared(history, need, when, may_guess=False)
        return need if need.has_range and need not in importer.imports else None

    def _brought(self, history: History, dependencies: Collection[str], when: datetime) -> list[Requirement]:
        """What these required at that time. The past does not change, so it is kept."""
        session, store = self.session, self.session.store(_STORE)

        def requires(name: str) -> list[str]:
            key = f"required {session.public_index_url} {name} {min(when, self.as_of or when)}"
            if (kept := store.get(key)) is None:
                file = history.current_at(name, when)
                store.put(key, kept := session.source().metadata(file).requires if file and file.is_wheel else ())
            return list(kept)

        def find() -> list[Requirement]:
            return active_requirements(chain.from_iterable(in_parallel(requires, dependencies)), self.target)

        return session.once(f"brought {sorted(dependencies)} {when} {self.as_of} {self.target}", find)

    def _provider_of(self, history: History, importer: Build, need: NeededName) -> str | None:
        """The catalogue's package for a module, or else one that an extra of the importer names."""
        if known := self.session.catalogue.provider_of(need.module):
            return known
        file = None if isinstance(importer.origin, Local | Git) else file_on_index(self.session, importer)
        requires = importer.requires or (
            self.session.source().metadata(file).requires if file and file.is_wheel else ()
        )
        word = need.module.partition(".")[0].replace("_", "-").lower()
        named = (each.name for each in map(parse_requirement, requires) if each and word in each.name)
        return next((name for name in named if _newest_has(history, name, need)), None)


def _is_directive(need: Need, files: Files | None) -> bool:
    """In a source that lies beside what Cython compiled from it, `import cython` speaks to the compiler alone."""
    if files is None or need.module.partition(".")[0] != "cython":
        return False
    return any(path.startswith(need.file.removesuffix("py")) and path.endswith(".so") for path in files.paths())


def _with_asserted(stack: Stack, bounds: Sequence[AssertedBound]) -> Stack:
    for importer, file, line, module, provider, versions in bounds:
        build, error = stack[importer], f"{file}:{line} asserts {module}{versions}"
        only = SpecifierSet(f"=={build.version.public}")
        need = NeededName(module, None, file, line, provider, SpecifierSet(versions), needed_by=only, error=error)
        if not need.is_met_by(stack[provider].version) and need not in build.imports:
            stack = stack.with_builds(replace(build, imports=(*build.imports, need)))
    return stack


def _covers(history: History, earlier: NeededName, need: NeededName) -> bool:
    """Whether keeping to one need's range meets the other too."""
    if earlier.dotted == need.dotted:
        return True
    if not (earlier.provider and earlier.nearest and earlier.has_range):
        return False
    return history.answer(earlier.provider, earlier.nearest, need) is not Answer.NO


def _newest_has(history: History, name: str, need: NeededName) -> bool:
    return any(history.answer(name, file.version, need) is Answer.YES for file in history.releases(name)[-1:])


def undeclared(history: History, need: NeededName, when: datetime | None, *, may_guess: bool) -> NeededName:
    """For a module whose package is not there: the releases to add, or a package of its name that has it."""
    if need.provider is None:
        namesake = need.module.partition(".")[0].strip("_").replace("_", "-").lower()
        return replace(need, namesake=namesake) if may_guess and _newest_has(history, namesake, need) else need
    for newest in history.releases(need.provider)[-1:]:
        if _newest_has(history, need.provider, need):
            return replace(need, provided_by=SpecifierSet())
        need = history.with_providers(need, newest.version, when)
        # Some supply it only through a hook, as setuptools does distutils.
        if not need.nearest and history.code(newest).hooks:
            return replace(need, provided_by=SpecifierSet())
    return need
