"""Records the image that lockgen is running in as a catalogue row."""

import os
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement

from lockgen.catalogue.catalogue import load_catalogue
from lockgen.catalogue.images import IMAGE_TAG_VARIABLE, short_reference
from lockgen.formats.lock_format import build_from_table
from lockgen.model.accelerator import CPU, Rocm
from lockgen.model.build import TORCH, Build
from lockgen.model.errors import BadInput
from lockgen.model.markers import active_requirements, parse_requirement
from lockgen.model.platform import Platform
from lockgen.model.stack import Stack
from lockgen.model.target import Target
from lockgen.refresh.writing import render_rows
from lockgen.runtime.files import read_text, write_atomically
from lockgen.scan.installed import Environment, read_environment
from lockgen.scan.machine import find_nvcc, local_glibc, local_platform
from lockgen.scan.stack import environment_stack
from lockgen.session import Session


def record_image(session: Session, reference: str, prefix: Path, path: Path) -> Stack:
    """Add the row to the file at `path`, in place of any for the same image, and return what was recorded."""
    reference = short_reference(reference)
    if not reference or any(character.isspace() for character in reference):
        raise BadInput(f"{reference!r} is not an image reference", fix="give it as after FROM: registry/name:tag")
    environment = read_environment(prefix, outside=False)
    stack = environment_stack(session, environment, build_from_table)
    if stack.torch is None:
        raise BadInput(f"{environment.prefix} has no torch, and a base image must provide one", fix="--prefix DIR")
    _replace_row(path, _row(session, reference, environment, stack, stack.torch))
    return stack


def _row(session: Session, reference: str, environment: Environment, stack: Stack, torch: Build) -> dict[str, Any]:
    assert torch.torch is not None
    facts, glibc = torch.torch, local_glibc()
    target = Target(environment.python_version, local_platform() or Platform.LINUX_64)
    official = session.catalogue.describe(TORCH, torch.version, platform=target.platform).torch
    # No release of this version has the ABI that it was found to have.
    is_rebuilt = facts.kind == "release" and official is not None and official.cuda == facts.cuda
    is_rebuilt = is_rebuilt and official is not None and official.cxx11_abi is (not facts.cxx11_abi)
    others = stack.without(TORCH)
    return {
        "reference": reference,
        "python": str(environment.python_version),
        "glibc": glibc and str(glibc),
        "torch": str(torch.version),
        "vendor": facts.kind == "vendor" or is_rebuilt or None,
        "cuda": facts.cuda and str(facts.cuda),
        "rocm": str(rocm.version) if isinstance(rocm := facts.accelerator, Rocm) and rocm.version else None,
        "cpu_only": facts.accelerator == CPU or None,
        "cxx11_abi": facts.cxx11_abi,
        "gpu_archs": list(torch.gpu_archs) if torch.gpu_archs and not is_rebuilt else None,
        "has_nvcc": find_nvcc(environment.prefix) is not None,
        "extensions": [build.name for build in others.extensions],
        "complete": True,
        "source": "lockgen catalogue record-image",
        "confidence": "read",
        "env": {IMAGE_TAG_VARIABLE: tag} if (tag := os.environ.get(IMAGE_TAG_VARIABLE)) else None,
        **_constraints(),
        "packages": {name: str(build.version) for name, build in others.items()},
        "requires": {name: caps for name, build in others.items() if (caps := _caps(build, target))} or None,
    }


def _constraints() -> dict[str, Any]:
    """The file with which the image holds its packages in place. A line that names a URL may hold a secret."""
    named = [
        path for path in os.environ.get("PIP_CONSTRAINT", "").split() if os.path.isabs(path) and os.path.isfile(path)
    ]
    if not named:
        return {}
    lines = (parse_requirement(line.partition("#")[0].strip()) for line in read_text(Path(named[0])).splitlines())
    return {"pip_constraint": named[0], "constraints": [str(each) for each in lines if each and not each.url]}


def _caps(build: Build, target: Target) -> list[str]:
    """The requirements that an upgrade can break."""

    def is_capped(requirement: Requirement) -> bool:
        return any(clause.operator not in (">", ">=") for clause in requirement.specifier)

    return [f"{each.name}{each.specifier}" for each in active_requirements(build.requires, target) if is_capped(each)]


def _replace_row(path: Path, row: dict[str, Any]) -> None:
    import tomlkit

    text = ""
    if path.exists():
        # Reading it as a catalogue says what is wrong with a broken file, which is then left alone.
        load_catalogue([path]).store.entries("image")
        document = tomlkit.parse(read_text(path))
        images = document.get("image", [])
        for position in reversed(range(len(images))):
            if short_reference(images[position]["reference"]) == row["reference"]:
                del images[position]
        if not images:
            document.pop("image", None)
        elif not isinstance(images, tomlkit.items.AoT):
            raise BadInput(
                "its images are an inline list, which a row cannot be added to", fix="--output FILE", file=path
            )
        text = tomlkit.dumps(document).rstrip()
    write_atomically(path.resolve(), f"{text}\n\n".lstrip() + render_rows({"image": [row]}))
