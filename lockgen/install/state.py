"""What `create` remembers about an environment, kept inside it."""

import json
import os
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path

from lockgen.model.errors import BadInput, Refusal
from lockgen.model.problem import Code, Problem
from lockgen.model.target import DEFAULT_TARGET
from lockgen.runtime.files import write_atomically

OWN_FOLDER = ".lockgen"
CONSTRAINTS = f"{OWN_FOLDER}/constraints.txt"
FORMAT = 1
OTHER_PREFIX = "choose another folder with --prefix, or remove that one"


@dataclass
class State:
    prefix: str = ""
    """Scripts and conda packages hold this path, so a moved environment is broken."""
    spec: str = ""
    lock: str = ""
    """The digest of the lock that it was last brought to."""
    target: str = DEFAULT_TARGET
    base: str | None = None
    base_python: str | None = None
    layer: list[str] = field(default_factory=list)
    """The files that make it a layer on `base`."""
    finished: bool = False
    linked: bool = False
    """The link check has passed since the last change."""
    imported: list[str] = field(default_factory=list)
    """The requested packages, if the import test has passed since the last change."""
    import_failed: list[str] = field(default_factory=list)
    """The requested packages that did not import. It is then not finished."""
    without: list[str] = field(default_factory=list)
    build: list[str] = field(default_factory=list)
    groups: list[str] = field(default_factory=list)
    bundle: str | None = None
    """The bundle that it was installed from."""
    sources: dict[str, str] = field(default_factory=dict)
    """For each package, the hash of its wheel or the key of its build."""
    records: dict[str, str] = field(default_factory=dict)
    """For each package, the digest of its RECORD as installed."""
    accepted: dict[str, str] = field(default_factory=dict)
    """Files that an intact artifact itself lists wrongly, with their real hashes ("" for none there)."""
    checked_ns: int = 0
    """Files not written since then were intact."""
    variables: dict[str, str] = field(default_factory=dict)
    """What the compilers and the loader in the environment need set."""
    settings: dict[str, str] = field(default_factory=dict)
    """The hashes of the guard's and the activation's files."""

    def lost_parts(self, prefix: Path) -> list[str]:
        """What no package lists, the environment needs, and is gone."""
        needed = [part for value in self.variables.values() for part in value.split(os.pathsep)]
        needed += (str(prefix / path) for path in self.layer)
        return [path for path in dict.fromkeys(needed) if os.path.isabs(path) and not os.path.exists(path)]

    def forget(self, names: set[str]) -> None:
        for name in names:
            self.sources.pop(name, None)
            self.records.pop(name, None)


def is_ours(prefix: Path) -> bool:
    """The folder alone proves nothing: an export puts one of that name in a project."""
    return any(os.path.isfile(prefix / OWN_FOLDER / name) for name in ("lock", "state.json"))


def read_state(prefix: Path) -> State:
    """With no readable record, the environment counts as unfinished and nothing in it as known."""
    file = prefix / OWN_FOLDER / "state.json"
    try:
        table = json.loads(file.read_bytes())
        if table["format"] > FORMAT:
            raise BadInput(f"{prefix} was made by a later lockgen", fix="upgrade lockgen", file=file)
        return State(**{entry.name: table[entry.name] for entry in fields(State) if entry.name in table})
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return State()


def write_state(prefix: Path, state: State) -> None:
    write_atomically(prefix / OWN_FOLDER / "state.json", json.dumps({"format": FORMAT, **asdict(state)}, indent=1))


def clock_of(prefix: Path) -> int:
    """The time by the prefix's file system, whose clock need not be this machine's."""
    stamp = prefix / OWN_FOLDER / "clock"
    stamp.touch()
    return stamp.stat().st_mtime_ns


def suspects_file(prefix: Path) -> Path:
    """Where `verify --deep` lists damaged files, so that a plain `create` need not hash everything to find them."""
    return prefix / OWN_FOLDER / "damaged"


def read_suspects(prefix: Path) -> frozenset[str]:
    file = suspects_file(prefix)
    return frozenset(os.fsdecode(file.read_bytes()).splitlines() if file.exists() else ())


def require_claimable(prefix: Path) -> None:
    # Listed first: another create may claim it between the two looks.
    taken = os.path.lexists(prefix) and not (prefix.is_dir() and set(os.listdir(prefix)) <= {"lost+found", OWN_FOLDER})
    if taken and not is_ours(prefix):
        message = f"{prefix} exists and lockgen did not make it, so it is left alone"
        raise Refusal(Problem.plain(Code.PREFIX_TAKEN, message, fix=OTHER_PREFIX))
