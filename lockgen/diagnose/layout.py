"""Faults in how packages are laid out: second copies, wheels that share files, and requirements left unmet."""

import base64
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations

from lockgen.model.build import TORCH
from lockgen.model.finding import Severity
from lockgen.model.markers import active_requirements
from lockgen.model.problem import Code, Problem
from lockgen.model.stack import Stack
from lockgen.model.target import Target
from lockgen.runtime.files import sha256_of
from lockgen.scan.distribution import Distribution
from lockgen.scan.installed import Environment

_CUDA_SUFFIX = re.compile(r"-cu(?:da)?(\d\d)x?$")
_PLACES = {"user": "the user's site-packages", "pythonpath": "PYTHONPATH", "inherited": "the base Python"}


def layout_problems(environment: Environment, stack: Stack, target: Target) -> Iterator[Problem]:
    for path in (each.info for each in environment.all_distributions if not each.is_readable):
        message = f"{path} gives no name and version, so that package was not checked."
        yield Problem.plain(
            Code.UNREADABLE_METADATA, message, "warning", fix="reinstall the package, or delete the folder"
        )
    for name in (TORCH, *(extension.name for extension in stack.extensions)):
        yield from _second_copies(environment, name)
    yield from _overwritten(environment, stack)
    yield from _unmet(stack, target)


def _second_copies(environment: Environment, name: str) -> Iterator[Problem]:
    copies = [each for each in environment.all_distributions if each.name == name and each.is_readable]
    for hidden in copies[1:]:
        used = copies[0]
        if used.root == hidden.root:
            if used.version != hidden.version:
                message = f"{used.root} holds the metadata of both {used} and {hidden}; its files may be a mix of them."
                fix = f"run `pip uninstall {name}` twice, then install it again"
                yield Problem.plain(Code.LIBRARY_SHADOWED, message, "warning", name, fix)
        elif used.site in ("user", "pythonpath"):
            severity: Severity = "warning" if used.version == hidden.version else "error"
            message = f"A second {used} in {_PLACES[used.site]} ({used.root}) hides the environment's {hidden}."
            fix = (
                "export PYTHONNOUSERSITE=1"
                if used.site == "user"
                else f"take {shlex.quote(str(used.root))} off PYTHONPATH"
            )
            yield Problem.plain(Code.LIBRARY_SHADOWED, message, severity, name, fix)
        else:
            place = _PLACES.get(hidden.site, "another folder")
            message = f"{used} hides a second {hidden} in {place} ({hidden.root}), for which what is there was built."
            yield Problem.plain(Code.LIBRARY_SHADOWED, message, "warning", name, f"keep one {name}")


def _overwritten(environment: Environment, stack: Stack) -> Iterator[Problem]:
    """The cu11, cu12 and cu13 wheels of one library install to the same paths, and the last one wins."""
    families: dict[str, list[Distribution]] = defaultdict(list)
    for distribution in environment.distributions.values():
        families[_CUDA_SUFFIX.sub("", distribution.name)].append(distribution)
    cuda = stack.torch.torch.cuda if stack.torch and stack.torch.torch else None
    for family in families.values():
        # The one for torch's CUDA comes first.
        family.sort(key=lambda each: (not (cuda and each.name.endswith(str(cuda.major))), each.name))
        for wanted, other in combinations(family, 2):
            ours, theirs = ({row[0]: row[1:] for row in each.record()} for each in (wanted, other))
            shared = sorted(path for path in ours.keys() & theirs.keys() if ours[path][0] != theirs[path][0])
            if not shared or wanted.root != other.root:
                continue
            libraries = [path for path in shared if ".so" in path]
            lost = [path for path in libraries if not _is_intact(wanted, path, ours[path], theirs[path])]
            if lost and cuda and wanted.name.endswith(str(cuda.major)):
                severity: Severity = "error"
                message = f"{other} has overwritten {lost[0]} of {wanted}, which is the one for torch's CUDA {cuda}."
            else:
                severity = "warning"
                message = (
                    f"{wanted} and {other} overwrite each other's files, such as {(libraries or shared)[0]}; "
                    "removing either breaks the other."
                )
            again = f"pip install --force-reinstall --no-deps {wanted.name}=={wanted.version}"
            fix = f"pip uninstall -y {other.name} && {again}"
            yield Problem.plain(Code.LIBRARY_SHADOWED, message, severity, wanted.name, fix)


def _is_intact(distribution: Distribution, name: str, ours: tuple[str, str], theirs: tuple[str, str]) -> bool:
    """By size where that tells the two apart, since these files run to 500 MB."""
    path = distribution.root / name
    try:
        if ours[1] != theirs[1]:
            return str(path.stat().st_size) == ours[1]
        digest = base64.urlsafe_b64encode(bytes.fromhex(sha256_of(path))).rstrip(b"=").decode()
    except OSError:
        return False
    return ours[0] == f"sha256={digest}"


def _unmet(stack: Stack, target: Target) -> Iterator[Problem]:
    """Only where torch or an extension is on one side; `pip check` lists the rest."""
    coupled = {TORCH, *(extension.name for extension in stack.extensions)}
    names = re.compile("|".join(re.escape(name).replace(r"\-", "[-_.]") for name in coupled), re.IGNORECASE)
    for build in stack.values():
        lines = [line for line in build.requires if build.name in coupled or names.match(line)]
        for requirement in active_requirements(lines, target):
            present = stack.get(requirement.name)
            if present is None or not coupled & {build.name, present.name}:
                continue
            if not requirement.specifier.contains(present.version, prereleases=True):
                wanted = f"{requirement.name}{requirement.specifier}"
                message = f"{build} requires {wanted}, but {present.version} is installed."
                yield Problem.plain(
                    Code.UNMET_REQUIREMENT, message, "warning", build.name, f"lockgen install {shlex.quote(wanted)}"
                )
