"""Several targets in uv's files: their projects joined under markers, and each file as one target sees it."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from packaging.markers import Marker
from packaging.specifiers import SpecifierSet

from lockgen.model.markers import full_python, marker_environment
from lockgen.model.target import Target

Table = dict[str, Any]


def markers_of(targets: Sequence[Target]) -> list[str]:
    """For each, a marker that is true of none of the others."""
    several = len({target.python_minor for target in targets}) > 1
    return [each.platform.marker + several * f" and python_version == '{each.python_minor}'" for each in targets]


def joined(projects: Mapping[str, Table]) -> Table:
    """One project from that of each target, by its marker. What all of them have gets no marker."""
    first, *others = projects.values()
    if not others:
        return first
    settings = {marker: project["tool"]["uv"] for marker, project in projects.items()}
    joiners: dict[str, Callable[[Mapping[str, Any]], object]] = {
        "environments": list,
        "dependency-metadata": _joined_metadata,
        "no-binary-package": lambda _: _never_a_wheel(settings.values()),
        "sources": lambda tables: _by_key(tables, lambda sources: _joined_sources(sources, settings)),
        "extra-build-dependencies": lambda tables: _by_key(tables, _conditional),
    }
    uv = {key: joiners.get(key, _united)(held) for key, held in _by_key(settings, dict).items()}
    needs = _conditional({marker: project["project"]["dependencies"] for marker, project in projects.items()})
    listed = {marker: project.get("dependency-groups", {}) for marker, project in projects.items()}
    groups = _by_key(listed, lambda held: _conditional(dict.fromkeys(projects, ()) | held))
    return {
        **({"dependency-groups": groups} if groups else {}),
        "project": first["project"] | {"dependencies": needs},
        "tool": {"uv": uv},
    }


def _by_key(tables: Mapping[str, Table], join: Callable[[Table], Any]) -> Table:
    keys = dict.fromkeys(key for table in tables.values() for key in table)
    return {key: join({marker: table[key] for marker, table in tables.items() if key in table}) for key in keys}


def _united(values: Mapping[str, Any]) -> object:
    first = next(iter(values.values()))
    if isinstance(first, list):
        return list({repr(item): item for listed in values.values() for item in listed}.values())
    return {key: item for table in values.values() for key, item in table.items()} if isinstance(first, dict) else first


def _either(markers: Iterable[str]) -> str:
    return " or ".join(f"({marker})" for marker in markers)


def _conditional(lists: Mapping[str, Sequence[Any]]) -> list[Any]:
    """Each requirement once, with a marker unless every list has it."""
    items = {repr(item): item for listed in lists.values() for item in listed}.values()
    holders = [(item, [marker for marker in lists if item in lists[marker]]) for item in sorted(items, key=str)]
    plain = len(lists)
    return [
        f"{item} ; {_either(held)}" if isinstance(item, str) and len(held) < plain else item for item, held in holders
    ]


def _joined_metadata(lists: Mapping[str, Sequence[Table]]) -> list[Table]:
    tables = {
        marker: {f"{each['name']} {each['version']}": each.get("requires-dist", ()) for each in listed}
        for marker, listed in lists.items()
    }
    return [
        dict(zip(("name", "version"), release.split(), strict=True)) | ({"requires-dist": needs} if needs else {})
        for release, needs in sorted(_by_key(tables, _conditional).items())
    ]


def _never_a_wheel(settings: Collection[Table]) -> list[str]:
    """The setting holds on every machine. Where it is not given, uv still builds what has no wheel there."""
    built = [{*each.get("no-binary-package", ())} for each in settings]
    names = [{told["name"] for told in each.get("dependency-metadata", ())} for each in settings]
    return sorted(set().union(*built).difference(*(held - own for held, own in zip(names, built, strict=True))))


def _joined_sources(sources: Mapping[str, Table], everywhere: Mapping[str, object]) -> Table | list[Table]:
    distinct = list({repr(source): source for source in sources.values()}.values())
    if len(distinct) == 1 and len(sources) == len(everywhere):
        return distinct[0]
    return [each | {"marker": _either(marker for marker in sources if sources[marker] == each)} for each in distinct]


def project_for(project: Table, target: Target) -> Table:
    """The packages of a joined project that the target gets, with no markers."""
    groups = {name: _applying(texts, target) for name, texts in project.get("dependency-groups", {}).items()}
    needs, settings = _applying(project["project"]["dependencies"], target), project["tool"]["uv"]
    listed = {name: each if isinstance(each, list) else [each] for name, each in settings.get("sources", {}).items()}
    sources = {name: source for name, several in listed.items() for source in _entries(several, target)}
    seen = {"sources": sources, "dependency-metadata": _metadata_for(settings, target)}
    return {"dependency-groups": groups, "project": {"dependencies": needs}, "tool": {"uv": seen}}


def lock_for(document: Table, root_name: str, target: Target) -> tuple[Table, set[int]]:
    """The uv.lock that the target would have by itself, and the places of its packages in the whole."""
    root = next(entry for entry in document["package"] if entry["name"] == root_name)
    needs, metadata = _entries(root.get("dependencies", ()), target), root.get("metadata", {})
    groups = {name: _entries(listed, target) for name, listed in root.get("dev-dependencies", {}).items()}
    pins = [
        *metadata.get("requires-dist", ()),
        *(pin for each in metadata.get("requires-dev", {}).values() for pin in each),
    ]
    own = {"name": root_name, "dependencies": needs, "dev-dependencies": groups}
    own["metadata"] = {"requires-dist": _entries(pins, target)}
    wanted = [*needs, *(need for listed in groups.values() for need in listed)]
    # A need gives a version and a source only where its name alone would be ambiguous.
    entries = {
        at: entry | {"dependencies": _entries(entry.get("dependencies", ()), target)}
        for at, entry in enumerate(document["package"])
        if any(need.items() <= entry.items() for need in wanted if need["name"] == entry["name"])
    }
    releases = {(entry["name"], entry.get("version")) for entry in entries.values()}
    told = [
        each
        for each in _metadata_for(document.get("manifest", {}), target)
        if (each["name"], each.get("version")) in releases
    ]
    python = document["requires-python"]
    return {
        "package": [own, *entries.values()],
        "manifest": {"dependency-metadata": told},
        "requires-python": f"=={target.python_minor}.*" if full_python(target) in SpecifierSet(python) else python,
    }, set(entries)


def _metadata_for(table: Table, target: Target) -> list[Table]:
    listed = table.get("dependency-metadata", ())
    return [each | {"requires-dist": _applying(each.get("requires-dist", ()), target)} for each in listed]


def _applying(texts: Iterable[str], target: Target) -> list[str]:
    parts = (text.partition(" ; ") for text in texts)
    return [text for text, _, marker in parts if _holds(marker, target)]


def _entries(entries: Iterable[Table], target: Target) -> list[Table]:
    holding = (entry for entry in entries if _holds(entry.get("marker", ""), target))
    return [{key: item for key, item in entry.items() if key != "marker"} for entry in holding]


@lru_cache(maxsize=256)
def _holds(marker: str, target: Target) -> bool:
    return not marker or Marker(marker).evaluate(marker_environment(target))
