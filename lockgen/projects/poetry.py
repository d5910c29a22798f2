"""Poetry's own dependency tables, as PEP 508 requirements."""

from collections.abc import Mapping
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name


def poetry_fields(poetry: Mapping[str, Any]) -> dict[str, Any]:
    """Under the names of setup()'s arguments."""
    dependencies = dict(poetry.get("dependencies", {}))
    python = dependencies.pop("python", None)
    required: list[str] = []
    optional: dict[str, list[str]] = {}
    for name, declared in dependencies.items():
        for one in declared if isinstance(declared, list) else [declared]:
            table = {"version": one} if isinstance(one, str) else one
            optional.setdefault(canonicalize_name(name), []).append(poetry_requirement(name, table))
            if not table.get("optional"):
                required.append(poetry_requirement(name, table))
    extras = {
        extra: [text for name in names for text in optional.get(canonicalize_name(name), [])]
        for extra, names in poetry.get("extras", {}).items()
    }
    fields = {key: poetry[key] for key in ("name", "version") if key in poetry}
    fields |= {"python_requires": str(Requirement(poetry_requirement("python", python)).specifier)} if python else {}
    return fields | {"install_requires": required, "extras_require": extras}


def poetry_requirement(name: str, declared: str | Mapping[str, Any]) -> str:
    from poetry.core.factory import Factory

    table = {"version": declared} if isinstance(declared, str) else declared
    # Of alternatives, which PEP 440 cannot hold, take the last: by custom the newest.
    version = table.get("version", "*").rpartition("|")[2].strip()
    conditions = {key: table[key] for key in ("extras", "markers", "platform", "python") if key in table}
    requirement = Requirement(Factory.create_dependency(name, {"version": version, **conditions}).to_pep_508())
    # Poetry would look at the disk for a path, and makes it absolute.
    requirement.url = table.get("url") or table.get("path")
    if "git" in table:
        reference = table.get("rev") or table.get("tag") or table.get("branch")
        requirement.url = f"git+{table['git'].removeprefix('git+')}" + (f"@{reference}" if reference else "")
        requirement.url += f"#subdirectory={table['subdirectory']}" if "subdirectory" in table else ""
    if requirement.url:
        requirement.specifier = SpecifierSet()
    return str(requirement)


def poetry_span(declared: Any) -> Any:
    """With alternatives (`^1 || ^2`) as the one range that spans them, for judging a version that was locked."""
    version = declared if isinstance(declared, str) else declared.get("version", "")
    if "|" not in version:
        return declared
    from poetry.core.constraints.version import VersionRange, parse_constraint

    ranges = parse_constraint(version).flatten()
    span = str(VersionRange(ranges[0].min, ranges[-1].max, ranges[0].include_min, ranges[-1].include_max))
    return span if isinstance(declared, str) else {**declared, "version": span}
