"""What the solver is asked, and what it answers."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field

from packaging.version import Version

from lockgen.model.imports import NeededName
from lockgen.model.problem import Problem
from lockgen.model.stack import Stack


@dataclass(frozen=True)
class Options:
    no_build: bool = False
    build: frozenset[str] = frozenset()
    """Extensions to compile even where a wheel fits."""
    import_check: bool = True
    """Read the packages' Python code for names that they import and do not find."""
    imports: Mapping[str, tuple[NeededName, ...]] = field(default_factory=dict)
    """What packages are known to need, by their names: from a lock, or from a real import."""
    read_imports: Callable[[Stack, Mapping[str, Collection[str]]], Stack] | None = None
    """The import check of a stack with its dependencies, where some of the code is installed already."""
    previous: Stack = field(default_factory=Stack)
    """What the lock had. It stays wherever it can."""
    previous_urls: frozenset[str] = frozenset()
    """The git URLs, with their references, that `previous` was locked from."""
    same_target: bool = False
    """`previous` was locked for this target, so what it compiles was meant to be compiled."""
    upgrade: frozenset[str] = frozenset()
    shared: Mapping[str, Version] = field(default_factory=dict)
    """The releases that the lock's other targets have, strongest first. They go before newer ones."""
    ceilings: Mapping[str, Version] = field(default_factory=dict)
    """The newest that some other target can take. Like `shared`, only preferred."""
    floors: Stack = field(default_factory=Stack)
    """What the lock had, in an upgrade. Nothing requested goes below it unless it must."""
    for_lock: bool = False
    """Every artifact needs a hash, and a build backend may be run as a last resort."""
    present: Stack = field(default_factory=Stack)
    """Builds that are there already: an image's, conda's or an environment's. They stay wherever they can."""
    fixed: frozenset[str] = frozenset()
    """Those of `present` that cannot be replaced."""
    bystanders: tuple[str, ...] = ()
    """Those of `present` that nobody asks for, but whose needs still count."""
    outside: Callable[[str], bool | None] = lambda soname: False
    """Whether the machine of `present` has a library. None where it may."""
    logins: Mapping[str, str] = field(default_factory=dict)
    """For this run alone: URLs as they were typed, secrets included, by the URL that the spec has."""
    torch_yields: bool = False
    """Where `present` cannot all stay, move torch sooner than its extensions."""
    declared: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """By a local project's path: what to take for its requirements, in place of those in its files."""
    steps: Iterator[object] | None = None
    """One is taken for each requirement that a search weighs. When they run out, it gives up."""
    explain: bool = True
    """False where only the stack is wanted: no fix is tried, and nothing says what was held back."""


@dataclass(frozen=True)
class Solution:
    stack: Stack
    roots: tuple[str, ...]
    dependencies: Mapping[str, tuple[str, ...]]
    problems: tuple[Problem, ...] = ()
    """Warnings, and notes on what was held back."""
    assumptions: tuple[str, ...] = ()
    only_in: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """For each package that only groups need, those groups."""
