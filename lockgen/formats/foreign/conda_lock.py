"""conda-lock.yml, in the form that both conda-lock and micromamba install with every hash checked."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from packaging.utils import canonicalize_name

from lockgen.formats import toml_text
from lockgen.formats.foreign.comparison import Facts, differences
from lockgen.formats.foreign.conda_lock_models import load_models
from lockgen.formats.foreign.packages import Package, filename_in, packages_of
from lockgen.formats.names import CONDA_LOCK_FILE, LOCK_FILE, SPEC_FILE
from lockgen.model.lock import CondaPackage, Resolution
from lockgen.model.problem import Code, Problem
from lockgen.session import Session

MARK = "written-by-lockgen"
_HEADER = "Written by `lockgen lock` for `conda-lock install` and `micromamba create -f`. Change env.toml, not this."

Table = dict[str, Any]


def is_held(package: Package) -> bool:
    """Its pip stage is one isolated `pip install --no-deps`, from no particular folder."""
    return package.artifact.source != "path" and not package.needs_torch_to_build


def render_conda_lock(session: Session, resolution: Resolution, digest: str, addresses: Mapping[str, str]) -> str:
    import yaml

    from lockgen.backends.conda.channel import channel_urls, package_path

    platform, channel = resolution.target.platform.value, channel_urls(session)[0]
    packages = packages_of(resolution)
    left_out = " ".join(package.name for package in packages if not is_held(package))
    entries = [
        _conda_entry(one, f"{channel}/{package_path(one)}")
        for one in sorted(resolution.conda, key=lambda one: one.name)
    ]
    entries += [_pip_entry(package, addresses[package.name]) for package in packages if is_held(package)]
    document = {
        "version": 1,
        "metadata": {
            "content_hash": {platform: digest},
            "channels": [{"url": channel, "used_env_vars": []}],
            "platforms": [platform],
            "sources": [SPEC_FILE],
            "custom_metadata": {MARK: "true"} | ({"left-out": left_out} if left_out else {}),
        },
        "package": [{**entry, "platform": platform, "category": "main", "optional": False} for entry in entries],
    }
    load_models().Lockfile.model_validate(document)
    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    return toml_text.comment(_HEADER) + yaml.dump(document, Dumper=dumper, sort_keys=False, width=10_000)


def _conda_entry(package: CondaPackage, address: str) -> Table:
    specs = (re.split(r"\s+|(?=[<>=!~])", spec, maxsplit=1) for spec in sorted(package.depends))
    return {
        "name": package.name,
        "version": package.version,
        "manager": "conda",
        "dependencies": {name: "".join(rest) for name, *rest in specs},
        "url": address,
        "hash": {"md5": package.md5, "sha256": package.sha256},
    }


def _pip_entry(package: Package, address: str) -> Table:
    artifact = package.artifact
    entry = {"name": package.name, "version": str(package.version), "manager": "pip"}
    url = package.direct(address) if artifact.source == "git" else address
    if artifact.subdirectory:
        # Both installers add "#sha256=..." to the address, which must not run into the folder's name.
        url = f"{url.partition('#')[0]}#subdirectory={artifact.subdirectory}&"
    # With `source`, conda-lock checks no hash, so only a commit may have one.
    source = {"source": {"type": "url", "url": package.direct(address)}} if artifact.source == "git" else {}
    dependencies = dict.fromkeys(package.dependencies, "*")
    return {**entry, "dependencies": dependencies, "url": url, "hash": {"sha256": _pin(package)}, **source}


def _pin(package: Package) -> str | None:
    return package.artifact.commit if package.artifact.source == "git" else package.artifact.sha256


def load_conda_lock(text: str) -> Table:
    import yaml

    try:
        # The base loader keeps every value as text, so that an edited 1.10 is not read as 1.1.
        document: Table = yaml.load(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
    except yaml.YAMLError as error:
        raise ValueError("not valid YAML") from error
    return document


def conda_lock_drift(document: Table, resolution: Resolution, digest: str | None) -> Iterator[Problem]:
    common = {"platform": resolution.target.platform, "category": "main", "optional flag": "false"}
    conda = {
        one.name: {"version": one.version, "file": one.filename, "sha256": one.sha256, "md5": one.md5, **common}
        for one in resolution.conda
    }
    pip = {one.name: {**_expected(one), **common} for one in packages_of(resolution) if is_held(one)}
    entries = document["package"]
    problems = [
        *differences(
            CONDA_LOCK_FILE, [(one["name"], _found(one)) for one in entries if one["manager"] == "conda"], conda
        ),
        *differences(
            CONDA_LOCK_FILE,
            [(canonicalize_name(one["name"]), _found(one)) for one in entries if one["manager"] != "conda"],
            pip,
        ),
    ]
    yield from problems
    if not problems and digest and document["metadata"]["content_hash"] != {resolution.target.platform: digest}:
        yield Problem.plain(Code.DRIFT, f"{CONDA_LOCK_FILE} was written for another {LOCK_FILE}")


def _expected(package: Package) -> Facts:
    artifact = package.artifact
    place = {"commit": artifact.commit} if artifact.source == "git" else {"file": artifact.filename}
    source = artifact.commit if artifact.source == "git" else None
    return {"version": str(package.version), **place, "sha256": _pin(package), "unhashed source": source}


def _found(entry: Table) -> Facts:
    source = entry["source"]["url"] if isinstance(entry.get("source"), dict) else None
    return {
        "version": entry["version"],
        "file": filename_in(entry["url"]),
        "commit": _commit_in(entry["url"]),
        "sha256": entry["hash"].get("sha256"),
        "md5": entry["hash"].get("md5"),
        "unhashed source": source and _commit_in(source),
        "platform": entry["platform"],
        "category": entry.get("category", "main"),
        "optional flag": entry.get("optional", "").lower(),
    }


def _commit_in(url: str) -> str:
    return url.partition("#")[0].rpartition("@")[2]
