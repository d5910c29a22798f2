"""The modules that a repository's code imports from elsewhere."""

from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from lockgen.catalogue.catalogue import Catalogue
from lockgen.scan.imports import stdlib
from lockgen.scan.imports.files import NOT_LIBRARY, ProjectFiles
from lockgen.scan.imports.parse import summarise

_MOST_FILES = 3000
_NOT_SCRIPTS = ("setup.py", "conftest.py", "noxfile.py")


@dataclass(frozen=True)
class OwnImport:
    module: str
    """Its first part."""
    file: str
    line: int
    provider: str | None

    @property
    def distribution(self) -> str:
        """What it is most likely called, which is no ground for installing it."""
        return self.provider or self.module.strip("_").replace("_", "-").lower()


def own_imports(root: Path, catalogue: Catalogue) -> list[OwnImport]:
    """The first that always runs of each, outside tests, docs and examples; files near the top come first."""
    files = ProjectFiles(root)
    paths = [PurePosixPath(path) for path in files.paths()]
    # Scripts put any folder on sys.path, so a module anywhere may be the one that is meant.
    anywhere = {part.partition(".")[0] for path in paths for part in path.parts}
    placed = {each.with_name(each.name.partition(".")[0]) for path in paths for each in (path, *path.parents[:-1])}
    code = (p for p in paths if p.suffix == ".py" and p.name not in _NOT_SCRIPTS and not NOT_LIBRARY & {*p.parts[:-1]})
    nearest = sorted(code, key=lambda path: (len(path.parts), path))[:_MOST_FILES]
    behind = {module: row for row in catalogue.modules for module in row.needed_by}
    found: dict[str, OwnImport] = {}
    for name, source in files.read([str(path) for path in nearest]).items():
        path = PurePosixPath(name)
        for line, module, names in summarise(source, ".".join(path.with_suffix("").parts), name).imports:
            top, provider = module.partition(".")[0], catalogue.provider_of(module)
            is_own = any(folder / top in placed for folder in path.parents) if provider else top in anywhere
            if not (is_own or top in stdlib.MODULES):
                found.setdefault(top, OwnImport(top, name, line, provider))
            for row in filter(None, map(behind.get, (module, *(f"{module}.{each}" for each in names)))):
                found.setdefault(row.names[0], OwnImport(row.names[0], name, line, row.package))
    return list(found.values())
