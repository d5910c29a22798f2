"""conda-lock.yml, in the form that both conda-lock and micromamba install with every hash checked."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from packaging.utils import canonicalize_name

from lockgen.backends.conda.channel import package_path, public_channel_url
from lockgen.formats import toml_text
from lockgen.formats.consistency import drift, in_target
from lockgen.formats.foreign.packages import Facts, PipPackage, differences, filename_in, packages_of, urls_of
from lockgen.formats.names import CONDA_LOCK_FILE, LOCK_FILE, SPEC_FILE
from lockgen.model.lock import CondaPackage, Resolution
from lockgen.model.origin import Git, subdirectory_of
from lockgen.model.problem import Problem
from lockgen.session import Session

MARK = "written-by-lockgen"
_HEADER = "Written by `lockgen lock` for `conda-lock install` and `micromamba create -f`. Change env.toml, not this."
_ALWAYS = {"category": "main", "optional": False}

Table = dict[str, Any]


def is_held(package: PipPackage) -> bool:
    """Its pip stage is one isolated `pip install --no-deps`, from no particular folder."""
    return not package.path and not package.needs_torch_to_build


def render_conda_lock(session: Session, parts: Mapping[str, Resolution], digest: str, known: Mapping[str, str]) -> str:
    """`parts` has a target for each platform. `known` are URLs, by file name, that the index need not be asked for."""
    import yaml

    platforms = [resolution.target.platform.value for resolution in parts.values()]
    used = {package.channel for resolution in parts.values() for package in resolution.conda}
    channels = {channel: public_channel_url(channel) for channel in sorted(used)}
    entries = [entry for resolution in parts.values() for entry in _entries(session, resolution, channels, known)]
    packages = (package for resolution in parts.values() for package in packages_of(resolution))
    left_out = " ".join(dict.fromkeys(package.name for package in packages if not is_held(package)))
    document = {
        "version": 1,
        "metadata": {
            "content_hash": dict.fromkeys(platforms, digest),
            "channels": [{"url": url, "used_env_vars": []} for url in channels.values()],
            "platforms": platforms,
            "sources": [SPEC_FILE],
            "custom_metadata": {MARK: "true"} | ({"left-out": left_out} if left_out else {}),
        },
        "package": entries,
    }
    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    return toml_text.comment(_HEADER) + yaml.dump(document, Dumper=dumper, sort_keys=False, width=10_000)


def _entries(
    session: Session, resolution: Resolution, channels: Mapping[str, str], known: Mapping[str, str]
) -> list[Table]:
    platform, held = resolution.target.platform.value, list(filter(is_held, packages_of(resolution)))
    urls = urls_of(session, held, {one.name: known.get(one.artifact.filename or "", "") for one in held})
    conda = sorted(resolution.conda, key=lambda one: one.name)
    entries = [_conda_entry(one, f"{channels[one.channel]}/{package_path(one)}", _dependencies(one)) for one in conda]
    entries = [entry | {"platform": platform, **_ALWAYS} for entry in entries]
    return entries + [each for one in held for each in _pip_entries(one, urls[one.name], platform)]


def _dependencies(package: CondaPackage) -> dict[str, str]:
    from lockgen.backends.conda.solve import match_spec

    specs = map(match_spec, sorted(package.depends))
    return {spec.name.normalized: " ".join(filter(None, (spec.version, spec.build))) for spec in specs}


def _conda_entry(package: CondaPackage, url: str, dependencies: Mapping[str, str]) -> Table:
    return {
        "name": package.name,
        "version": package.version,
        "manager": "conda",
        "dependencies": dependencies,
        "url": url,
        "hash": {"md5": package.md5, "sha256": package.sha256},
    }


def _pip_entries(package: PipPackage, url: str, platform: str) -> list[Table]:
    """A group is a category, and a package is listed once for each."""
    uses = [{"category": group, "optional": True} for group in package.groups] or [_ALWAYS]
    return [_pip_entry(package, url) | {"platform": platform, **use} for use in uses]


def _pip_entry(package: PipPackage, url: str) -> Table:
    pin, source = package.artifact.sha256, {}
    if isinstance(package.origin, Git):
        url, pin = package.direct(url), package.origin.commit
        # With `source`, conda-lock checks no hash, so only a commit may have one.
        source = {"source": {"type": "url", "url": url}}
    if inside := subdirectory_of(package.origin):
        # Both installers add "#sha256=..." to the URL, which must not run into the folder's name.
        url = f"{url.partition('#')[0]}#subdirectory={inside}&"
    entry = {"name": package.name, "version": str(package.version), "manager": "pip"}
    dependencies = dict.fromkeys(package.dependencies, "*")
    return {**entry, "dependencies": dependencies, "url": url, "hash": {"sha256": pin}, **source}


def load_conda_lock(text: str) -> Table:
    import yaml

    try:
        # The base loader keeps every value as text, so that an edited 1.10 is not read as 1.1.
        document: Table = yaml.load(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
    except yaml.YAMLError as error:
        raise ValueError("not valid YAML") from error
    return document


def conda_lock_drift(document: Table, parts: Mapping[str, Resolution], digest: str | None) -> list[Problem]:
    platforms = [resolution.target.platform for resolution in parts.values()]
    problems = []
    for name, resolution in parts.items():
        # An entry for no platform of the lock counts against the first.
        own = resolution.target.platform
        entries = [
            one
            for one in document["package"]
            if own == (one["platform"] if one["platform"] in platforms else platforms[0])
        ]
        problems += [in_target(name, problem) for problem in _entry_drift(entries, resolution)]
    if not problems and digest and document["metadata"]["content_hash"] != dict.fromkeys(platforms, digest):
        return [drift(f"{CONDA_LOCK_FILE} was written for another {LOCK_FILE}")]
    return problems


def _entry_drift(listed: list[Table], resolution: Resolution) -> list[Problem]:
    platform, held = resolution.target.platform, filter(is_held, packages_of(resolution))
    conda = [_conda_entry(one, quote(one.filename), {}) | {"platform": platform, **_ALWAYS} for one in resolution.conda]
    pip = [each for one in held for each in _pip_entries(one, one.url or quote(one.artifact.filename or ""), platform)]
    problems: list[Problem] = []
    for from_conda, entries in ((True, conda), (False, pip)):
        found = [entry for entry in listed if (entry["manager"] == "conda") == from_conda]
        problems += differences(CONDA_LOCK_FILE, _by_package(found), dict(_by_package(entries)))
    return problems


def _by_package(entries: list[Table]) -> list[tuple[str, Facts]]:
    """Entries that differ only in their category count as one."""
    categories: dict[tuple[str, tuple[tuple[str, object], ...]], list[str]] = {}
    for name, facts in map(_facts, entries):
        categories.setdefault((name, (*{**facts, "category": None}.items(),)), []).append(str(facts["category"]))
    return [(name, dict(facts, category=" ".join(sorted(listed)))) for (name, facts), listed in categories.items()]


def _facts(entry: Table) -> tuple[str, Facts]:
    """All that another mirror leaves the same."""
    url, source = entry["url"], entry["source"]["url"] if isinstance(entry.get("source"), dict) else None
    return entry["name"] if entry["manager"] == "conda" else canonicalize_name(entry["name"]), {
        "version": entry["version"],
        "file": None if url.startswith("git+") else filename_in(url),
        "commit": _commit_in(url) if url.startswith("git+") else None,
        "sha256": entry["hash"].get("sha256"),
        "md5": entry["hash"].get("md5"),
        "unhashed source": source and _commit_in(source),
        "platform": entry["platform"],
        "category": entry.get("category", "main"),
        "optional flag": str(entry.get("optional", "")).lower(),
    }


def _commit_in(url: str) -> str:
    return url.partition("#")[0].rpartition("@")[2]
