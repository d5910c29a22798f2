"""What one module provides, and what it needs at import time. Plain values, so that it is stored as JSON."""

from dataclasses import dataclass, field

FORMAT = 3
"""Part of every cache key. Raise it when a summary of the same source would differ."""


@dataclass
class Summary:
    imports: list[tuple[int, str, list[str]]] = field(default_factory=list)
    """Line, module and names of each import that always runs."""
    attributes: dict[str, int] = field(default_factory=dict)
    """Dotted names, such as numpy.float, that are always evaluated, with their line."""
    annotations: dict[str, int] = field(default_factory=dict)
    """Those that only annotations have, which Python evaluates up to 3.13."""
    guarded: list[str] = field(default_factory=list)
    """Modules of its own package that it imports if a test such as `is_torch_available()` holds."""
    folder: str | None = None
    """It imports each module beside it whose name ends so."""
    raises: tuple[int, str] | None = None
    """Line and text of a `raise` that always runs."""

    names: list[str] = field(default_factory=list)
    stars: list[str] = field(default_factory=list)
    exported: list[str] = field(default_factory=list)
    """The names seen in `__all__`."""
    exported_is_whole: bool = False
    origins: dict[str, str] = field(default_factory=dict)
    """Where imported names that look like classes come from; kept to find the class of a lazy module."""
    documented: list[str] = field(default_factory=list)
    """The index of names in its docstring, which speaks for the compiled modules that it star-imports."""

    lazy: dict[str, tuple[str, str]] = field(default_factory=dict)
    """Names that are imported on first use, with the module and name they come from."""
    lazy_stars: list[str] = field(default_factory=list)
    lazy_stub: bool = False
    """The imports of its .pyi file are its lazy names."""
    lazy_class: str | None = None
    """The class of the object that takes its place in `sys.modules`."""
    affixes: list[str] = field(default_factory=list)
    """Beginnings and ends of names that a `__getattr__` method here treats specially."""

    possible: list[str] = field(default_factory=list)
    """Names that it may make at run time."""
    refused: list[str] = field(default_factory=list)
    """Words in the tables for which its `__getattr__` only raises."""
    any_name: bool = False
    """Its `__getattr__` may serve any name, or it could not be read."""
    writes_globals: bool = False
    patches: list[str] = field(default_factory=list)
    """Glob patterns of the dotted names and modules that it puts in place for others."""
    extends_path: bool = False


def opaque(module: str) -> Summary:
    return Summary(any_name=True, patches=[f"{module}.*"])
