"""An installed environment as a stack that the rules can check."""

import json
import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from lockgen.model.build import TORCH, Artifact, Build
from lockgen.model.errors import BadInput
from lockgen.model.origin import Conda, FromIndex, Git, Local, Url
from lockgen.model.platform import Platform
from lockgen.model.stack import Stack
from lockgen.model.urls import without_credentials
from lockgen.scan.binary.elf import Elf, MalformedElf, is_shared_object, read_elf_file
from lockgen.scan.binary.needs import is_vendored, needs_of, with_needs
from lockgen.scan.binary.picks import with_picks
from lockgen.scan.distribution import BUILD_RECORD, Distribution
from lockgen.scan.installed import Environment
from lockgen.scan.installed_torch import installed_torch
from lockgen.scan.machine import local_platform
from lockgen.session import Session

RecordReader = Callable[[Mapping[str, Any]], Build]
"""A build record is a table of the lock format, which is not known here."""


def environment_stack(session: Session, environment: Environment, read_record: RecordReader) -> Stack:
    """Every package that `import` finds, with what its binaries need and what torch exports."""
    conda = _conda_files(environment)
    return Stack(
        installed_torch(session, environment, each, _artifact(each, conda))
        if each.name == TORCH
        else _build(session, each, _artifact(each, conda), _recorded(each, read_record))
        for each in environment.distributions.values()
    )


def shared_objects(distribution: Distribution) -> dict[str, Path]:
    return {name: path for name, path in distribution.paths(".so").items() if is_shared_object(name)}


def _build(session: Session, distribution: Distribution, artifact: Artifact, recorded: Build | None) -> Build:
    build = recorded or _described(session, distribution, artifact)
    build = replace(build, version=distribution.version, requires=distribution.requires)
    if isinstance(artifact.origin, Local):
        build = replace(build, artifact=artifact)
    files = {name: _read(name, path) for name, path in shared_objects(distribution).items()}
    if not files:
        # A catalogue row or a pin can promise a binary that this copy was built without.
        return build if not (distribution.info / "RECORD").exists() else replace(build, built_for=None, glibc=None)
    row = session.catalogue.package(build.name, build.version)
    if row and row.picks and not os.environ.get(row.picks.variable or ""):
        build = with_picks(build, row.picks, files)
    return with_needs(replace(build, glibc=None), needs_of(files))


def _described(session: Session, distribution: Distribution, artifact: Artifact) -> Build:
    name, version, origin = distribution.name, distribution.version, artifact
    untagged = re.search(r"-linux_\w+\.whl$", artifact.filename or "") and "+" not in str(artifact.filename)
    if untagged and not isinstance(artifact.origin, Conda) and session.catalogue.package(name, version):
        # No index takes such a wheel: it was compiled, so the catalogue's facts on official ones do not hold.
        origin = Artifact(Local(""))
    platform = local_platform() or Platform.LINUX_64
    build = session.catalogue.describe(
        name, version, artifact=origin, requires=distribution.requires, platform=platform
    )
    return replace(build, artifact=artifact)


def _read(name: str, path: Path) -> Elf | MalformedElf | None:
    if is_vendored(name) and TORCH not in path.name:
        return None
    try:
        return read_elf_file(path)
    except MalformedElf as error:
        return error


def _recorded(distribution: Distribution, read_record: RecordReader) -> Build | None:
    """What `create` wrote down: an installed flash-attn does not itself say which torch it was built for."""
    if text := distribution.read(BUILD_RECORD):
        with suppress(ValueError, BadInput):
            build = read_record(json.loads(text))
            if (build.name, build.version.public) == (distribution.name, distribution.version.public):
                return build
    return None


def _conda_files(environment: Environment) -> dict[tuple[str, str], Path]:
    """The record of each conda package, by name and version."""
    paths = environment.prefix.glob("conda-meta/*-*-*.json")
    return {(path.stem.rsplit("-", 2)[0], path.stem.rsplit("-", 2)[1]): path for path in paths}


def _conda_artifact(record: Path) -> Artifact:
    """conda records the channel as a name or a URL, with or without the platform."""
    channel = None
    with suppress(OSError, ValueError, KeyError, AttributeError):
        channel = re.sub(r"/(noarch|linux-\w+)/?$|/$", "", json.loads(record.read_bytes())["channel"] or "")
    return Artifact(Conda(channel.rpartition("/")[2] if channel else None), f"{record.stem}.conda")


def _artifact(distribution: Distribution, conda: dict[tuple[str, str], Path]) -> Artifact:
    name = "pytorch" if distribution.name == TORCH else distribution.name
    record = conda.get((name, distribution.version.base_version))
    # The pytorch channel's packages are egg-infos, which name no installer.
    if distribution.installer == "conda" or (record and distribution.installer is None):
        return _conda_artifact(record) if record else Artifact(Conda())

    tags = [tag.split("-") for tag in distribution.tags if tag.count("-") == 2]
    tag = "-".join(".".join(dict.fromkeys(part)) for part in zip(*tags, strict=True))
    filename = f"{distribution.name.replace('-', '_')}-{distribution.version}-{tag}.whl" if tag else None
    origin = distribution.direct_url
    if not (url := without_credentials(str(origin.get("url", "")))):
        return Artifact(FromIndex(), filename)
    path = unquote(urlsplit(url).path)
    if path.endswith(".whl"):
        filename = path.rpartition("/")[2]
    if url.startswith("file:"):
        return Artifact(Local(path, distribution.is_editable), filename)
    return Artifact(Git(url) if "vcs_info" in origin else Url(url), filename)
