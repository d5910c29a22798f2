"""The modules of one release, summarised on demand and cached by its hash."""

import re
import sys
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any, Protocol

from lockgen.scan.imports.files import Files, UnknownLayout, UnreadableFiles
from lockgen.scan.imports.summary import FORMAT, Summary, opaque
from lockgen.scan.imports.workers import Job, Workers

_SUFFIXES = (".pyi", ".pyc", ".py", ".pyd", ".so")
"""From the weakest claim to be the module to the strongest."""
_NO_CODE = ["no code"]
_SCRIPT = re.compile(r"^([\w.-]+) *= *([\w.]+):[\w.]+\s*$", re.MULTILINE)


class SummaryStore(Protocol):
    """Keeps JSON values by a key that is fit for a file name. Called from several threads."""

    def get(self, key: str) -> Any: ...

    def put(self, key: str, value: Any) -> None: ...


class _NoStore:
    def get(self, key: str) -> None:
        return None

    def put(self, key: str, value: Any) -> None:
        pass


class ReleaseCode:
    """Made by `Reader.release`."""

    def __init__(self, reader: "Reader", name: str, files: Files | None, requires: Collection[str]) -> None:
        self.reader, self.name, self.files, self.requires = reader, name, files, requires
        self.modules: dict[str, str] = {}
        """The file of each module; nothing for a folder without `__init__`."""
        self.stubs: dict[str, str] = {}
        self.nested: list[str] = []
        """Names of the modules inside its folders, which a longer `sys.path` could make top-level."""
        self.scripts: dict[str, str] = {}
        self.hooks = False
        """It has a .pth file that runs code."""
        self.summaries: dict[str, Summary] = {}
        self._mentions: dict[str, list[str]] = {}
        self.opened = self.changed = False
        self.failed = False
        """Its files could not be had this time."""

    @property
    def readable(self) -> bool:
        return self.files is not None

    def open(self, store: SummaryStore) -> None:
        self.opened = True
        stored = store.get(self.key) if self.key else None
        if stored == _NO_CODE:
            self.files = None
        elif stored:
            self.modules, self.stubs, self.nested, self.scripts, self.hooks, self._mentions, summaries = stored
            self.summaries = {path: Summary(**fields) for path, fields in summaries.items()}
        elif self.files:
            try:
                self._list(self.files)
                self.changed = True
            except UnknownLayout:
                if self.key:
                    store.put(self.key, _NO_CODE)
                self.files = None
            except UnreadableFiles:
                self.files, self.failed = None, True

    def save(self, store: SummaryStore) -> None:
        if self.key and self.changed:
            summaries = {p: {k: v for k, v in vars(s).items() if v or v == ""} for p, s in self.summaries.items()}
            store.put(
                self.key, [self.modules, self.stubs, self.nested, self.scripts, self.hooks, self._mentions, summaries]
            )
            self.changed = False

    @property
    def key(self) -> str | None:
        # What `ast` can parse depends on the Python that runs it.
        return self.files.key and f"{self.files.key}-{FORMAT}-py3{sys.version_info[1]}" if self.files else None

    def _list(self, files: Files) -> None:
        paths = files.paths()
        roots = [""]
        code = (path.removesuffix("/__init__.py") for path in paths if path.endswith(_SUFFIXES))
        self.nested = sorted({part.partition(".")[0] for path in code for part in path.split("/")[1:]})
        notes = [p for p in paths if (p.endswith(".pth") and "/" not in p) or p.endswith("-info/entry_points.txt")]
        for path, data in files.read([path for path in notes if path.count("/") < 2]).items():
            text = data.decode(errors="replace")
            if not path.endswith(".pth"):
                self.scripts = dict(_SCRIPT.findall(text.partition("[console_scripts]")[2].partition("\n[")[0]))
                continue
            lines = [line.strip() for line in text.splitlines() if line.strip() and not line.startswith("#")]
            if path.startswith("__editable__") or any(line.startswith("/") for line in lines):
                raise UnknownLayout("an editable install keeps its code elsewhere")
            self.hooks |= any(line.startswith("import") for line in lines)
            roots += [line.removeprefix("./").rstrip("/") + "/" for line in lines if not line.startswith("import")]
        for root in roots:
            inside = [path for path in paths if path.startswith(root) and "__pycache__" not in path]
            for folder in {path[len(root) :].rpartition("/")[0] for path in inside}:
                while folder and "." not in folder:
                    self.modules.setdefault(folder.replace("/", "."), "")
                    folder = folder.rpartition("/")[0]
            for path in sorted((path for path in inside if path.endswith(_SUFFIXES)), key=_claim):
                folder, _, file = path[len(root) :].rpartition("/")
                if "." in folder:
                    continue
                module = f"{folder}/{file.partition('.')[0]}".removesuffix("/__init__").strip("/").replace("/", ".")
                if path.endswith(".pyi"):
                    self.stubs[module] = path
                # mypyc and Cython often ship the source beside what they compiled from it.
                if not (path.endswith((".so", ".pyd")) and self.modules.get(module, "").endswith(".py")):
                    self.modules[module] = path

    def read(self, paths: Collection[str]) -> dict[str, bytes]:
        try:
            return self.files.read(paths) if self.files else {}
        except UnreadableFiles:
            self.files, self.failed = None, True
            return {}

    def summary(self, module: str, *, stub: bool = False) -> Summary:
        path = (self.stubs if stub else self.modules)[module]
        if not path:
            return Summary()
        if not stub and not path.endswith(".py"):
            return opaque(module)
        if path not in self.summaries:
            self.reader.load([(self, module)], stub=stub)
        return self.summaries[path]

    def mentioning(self, word: str, package: str) -> list[str]:
        """The modules of a package that may have a word in them: far cheaper than to parse them all."""
        key = f"{package}:{word}"
        if key not in self._mentions:
            inside = {m: path for m, path in self.modules.items() if path and m.startswith(f"{package}.")}
            sources = self.reader.sources(self, [path for path in inside.values() if path.endswith(".py")])
            needle = word.encode()
            self._mentions[key] = [module for module, path in inside.items() if needle in sources.get(path, needle)]
            self.changed = True
        return self._mentions[key]


def _claim(path: str) -> tuple[bool, int]:
    return path.endswith("/__init__.py"), _SUFFIXES.index(path[path.rfind(".") :])


class Reader:
    """Reads releases in parallel, for one thread at a time. Leaving its `with` block writes to the store.

    `advance` is told how many more modules were parsed.
    """

    def __init__(self, store: SummaryStore | None = None, advance: Callable[[int], None] | None = None) -> None:
        self.store = _NoStore() if store is None else store
        self._advance = advance
        self._releases: list[ReleaseCode] = []
        self._workers = Workers()
        self._searched: tuple[ReleaseCode, list[str], dict[str, bytes]] | None = None
        self._threads = ThreadPoolExecutor(12)

    def __enter__(self) -> "Reader":
        return self

    def __exit__(self, *_: object) -> None:
        self._threads.shutdown(cancel_futures=True)
        self._workers.close()
        for release in self._releases:
            release.save(self.store)

    def release(self, name: str, files: Files | None, requires: Collection[str] = ()) -> ReleaseCode:
        """Reads nothing yet. `files` is None where they cannot be had; `requires` has the names of its dependencies."""
        self._releases.append(ReleaseCode(self, name, files, requires))
        return self._releases[-1]

    def open(self, releases: Iterable[ReleaseCode]) -> None:
        list(self._threads.map(lambda release: release.open(self.store), [r for r in releases if not r.opened]))

    def sources(self, release: ReleaseCode, paths: list[str]) -> dict[str, bytes]:
        """A large package is searched for one name after another, so the last one read is kept."""
        if not self._searched or self._searched[:2] != (release, paths):
            self._searched = release, paths, release.read(paths)
        return self._searched[2]

    def load(self, modules: Iterable[tuple[ReleaseCode, str]], *, stub: bool = False) -> None:
        wanted: dict[ReleaseCode, dict[str, str]] = defaultdict(dict)
        for release, module in modules:
            path = (release.stubs if stub else release.modules)[module]
            if path not in release.summaries and (stub or path.endswith(".py")):
                wanted[release][path] = module
        reads = {self._threads.submit(release.read, paths): release for release, paths in wanted.items()}
        fetched: list[tuple[ReleaseCode, str]] = []

        def jobs() -> Iterator[Job]:
            for read in as_completed(reads):
                for path, source in read.result().items():
                    fetched.append((reads[read], path))
                    yield source, wanted[reads[read]][path], path

        summaries = self._workers.summarise(jobs())
        for (release, path), summary in zip(fetched, summaries, strict=True):
            release.summaries[path] = summary
        for release, paths in wanted.items():
            release.summaries |= {path: opaque(name) for path, name in paths.items() if path not in release.summaries}
            release.changed = True
        if self._advance and fetched:
            self._advance(len(fetched))
