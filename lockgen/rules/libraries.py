"""Rules for the shared libraries that packages load: the CUDA libraries of any stack, and more on a machine."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator

from packaging.requirements import Requirement
from packaging.version import Version

from lockgen.catalogue.catalogue import Catalogue
from lockgen.catalogue.hardware import meets_floor
from lockgen.model.build import TORCH, Build
from lockgen.model.causes.libraries import (
    CudaDroppedGpus,
    CudaNeedsDriver,
    NoGpuPlugin,
    UnmetLibraries,
    UnreachedLibraries,
)
from lockgen.model.causes.machine import AbsentLibraries, OldLibstdcxx, ShadowedLibraries
from lockgen.model.causes.rocm import ForOtherMaker
from lockgen.model.finding import Severity
from lockgen.model.fixes import Reinstall, Require
from lockgen.model.libraries import Libraries, cuda_in_name, name_for_cuda
from lockgen.model.machine import Machine
from lockgen.model.needs import Binary
from lockgen.model.origin import FROM_DEFAULT_INDEX
from lockgen.model.problem import Cause, Code, Problem, gravest_first
from lockgen.model.stack import Stack
from lockgen.model.symbols import CUDA_LIBRARY, ESSENTIAL_LIBRARY
from lockgen.model.target import Target
from lockgen.rules.compat import driver_fixes
from lockgen.rules.library_fixes import for_other_cuda, library_fixes

_NEVER_SHIPPED = re.compile(r"lib(cuda|nvidia-[\w-]+|nvcuvid|python[\d.]+t?)\.so")


def library_problems(stack: Stack, target: Target, catalogue: Catalogue, machine: Machine | None) -> Iterator[Problem]:
    if not target.cpu_only:
        yield from _of_packages(stack, target, catalogue, machine or Machine())
    if machine:
        yield from _of_torch_and_extensions(stack, machine)


def unreached(build: Build, stack: Stack, catalogue: Catalogue, *, alone: bool = False) -> dict[str, str]:
    """The libraries that it opens by name and that lie in another wheel, with the folder of each.

    `alone` counts on nothing that the present shell or machine has.
    """
    facts, row = build.libraries, catalogue.libraries.loads(build.name, build.version)
    if facts is None or row is None or row.finds == "wheels":
        return {}
    paths, among = _provided(stack), catalogue.libraries.among
    found = {need: among(need, paths) for need in facts.needs if alone or not facts.outside.get(need)}
    return {need: posixpath.dirname(paths[soname]) for need, soname in found.items() if soname and paths[soname]}


def _provided(stack: Stack) -> dict[str, str]:
    """NVIDIA's own wheels come last, and so win over a private copy."""
    builds = sorted(stack.values(), key=lambda build: build.libraries is not None and build.libraries.cuda is not None)
    return {soname: path for each in builds if each.libraries for soname, path in each.libraries.provides.items()}


def _of_packages(stack: Stack, target: Target, catalogue: Catalogue, machine: Machine) -> Iterator[Problem]:
    """At most one of a kind for each request. Of variants that lie side by side, one that fits is enough."""
    families: dict[str, list[Problem | None]] = defaultdict(list)
    for build in stack.values():
        if (facts := build.libraries) and not (build.torch or catalogue.libraries.cuda_of_wheel(build.name)):
            found = None if target.is_amd else _no_plugin(build, stack, target, catalogue)
            if target.is_amd:
                found = _on_amd(build, facts, target)
            elif (facts.cuda or facts.needs) and (target.gpus or target.driver or facts.use in ("always", None)):
                found = _too_new(build, facts, stack, target, catalogue, machine)
                found = found or _unmet(build, facts, stack, target, catalogue)
            families[build.name if facts.overlaps else name_for_cuda(build.name, "#")].append(found)
    told = set()
    for problem in gravest_first(each[-1] for each in families.values() if each[-1] and all(each)):
        facts = problem.related[0].libraries
        key = (facts.request.name if facts and facts.request else problem.package), problem.code
        if key not in told:
            told.add(key)
            yield problem


def _is_wanted(build: Build, facts: Libraries) -> bool:
    """Not so a helper that another package brings along, and may never use."""
    request = facts.request.name if facts.request else None
    is_variant = build.name.startswith(f"{request}-") and cuda_in_name(build.name) is not None
    return facts.use in ("always", "if-present") or request == build.name or is_variant


def _on_amd(build: Build, facts: Libraries, target: Target) -> Problem | None:
    """A package with a library for each backend has a rule of its own."""
    if not (target.gpus and facts.cuda and _is_wanted(build, facts)) or build.picks:
        return None
    severity: Severity = "warning" if facts.use in ("optional", "if-present") else "error"
    return Problem.of(Code.GPU_ARCH, ForOtherMaker(build, target.gpus), build, severity=severity)


def _no_plugin(build: Build, stack: Stack, target: Target, catalogue: Catalogue) -> Problem | None:
    row, request = catalogue.libraries.loads(build.name, build.version), build.libraries and build.libraries.request
    if not (row and row.plugin and target.gpus and request and request.name == build.name and not request.extras):
        return None
    majors = [stack.cuda.major] if stack.cuda else _runnable(target, catalogue)
    if build.origin != FROM_DEFAULT_INDEX or any(
        name_for_cuda(row.plugin, m) in stack for m in catalogue.libraries.majors
    ):
        return None
    extras = (",".join(name_for_cuda(extra, major) for extra in row.extras) for major in majors[:1])
    fixes = tuple(
        Require((Requirement(f"{build.name}[{each}]{request.specifier}"),), replacing=request) for each in extras
    )
    return Problem(Code.MISSING_LIBRARY, NoGpuPlugin(build), "warning", build.name, fixes, related=(build,))


def _runnable(target: Target, catalogue: Catalogue) -> list[int]:
    """The CUDA majors that the driver and the GPUs can run, newest first."""

    def runs(cuda: Version) -> bool:
        floor, hardware = catalogue.hardware.driver_floor(cuda), catalogue.hardware
        if floor and (driver := catalogue.driver(target)) and not meets_floor(driver, floor):
            return False
        return all(hardware.supports(cuda, gpu.arch) for gpu in target.gpus or ())

    return [major for major in catalogue.libraries.majors if runs(Version(str(major)))]


def _too_new(
    build: Build, facts: Libraries, stack: Stack, target: Target, catalogue: Catalogue, machine: Machine
) -> Problem | None:
    """Its CUDA, for the GPUs or the driver. Where torch's is as new, torch's own rules speak for the stack."""
    if facts.cuda is None or (stack.cuda and stack.cuda.major >= facts.cuda):
        return None
    cuda, hardware, driver = Version(str(facts.cuda)), catalogue.hardware, catalogue.driver(target)
    others = [stack.cuda.major] if stack.cuda else _runnable(target, catalogue)[:1]
    fixes = [fix for major in others for fix in for_other_cuda(build, major, catalogue)]
    older, floor = Version(str(facts.cuda - 1)), hardware.driver_floor(cuda)
    gpus = (gpu for gpu in target.gpus or () if hardware.supports(older, gpu.arch))
    cause: Cause
    if dropped := tuple(gpu for gpu in gpus if not hardware.supports(cuda, gpu.arch)):
        code, cause = Code.GPU_ARCH, CudaDroppedGpus(build, facts.cuda, dropped)
    elif floor and driver and target.driver and not meets_floor(driver, floor):
        code, cause = Code.DRIVER, CudaNeedsDriver(build, facts.cuda, floor, target.driver)
        fixes += driver_fixes(floor, target, catalogue, machine)
    else:
        return None
    severity: Severity = "error" if _is_wanted(build, facts) and facts.use != "optional" else "warning"
    return Problem(code, cause, severity, build.name, tuple(fixes), related=(build,))


def _unmet(build: Build, facts: Libraries, stack: Stack, target: Target, catalogue: Catalogue) -> Problem | None:
    """The system may have what no package does. Another major in the stack is an error: it shows the stack's intent."""
    provided, is_wanted = _provided(stack), _is_wanted(build, facts)
    missing = [
        need for need in facts.needs if not (facts.outside.get(need) or catalogue.libraries.among(need, provided))
    ]
    if not missing:
        folders = unreached(build, stack, catalogue) if facts.is_path_known and is_wanted else {}
        if stack.cuda and not facts.is_system_known:
            # Importing torch first loads a library, though not its parts.
            folders = {need: folder for need, folder in folders.items() if "_" in need}
        if folders:
            cause = UnreachedLibraries(build, tuple(folders), tuple(dict.fromkeys(folders.values())))
            return Problem.of(Code.MISSING_LIBRARY, cause, build, severity="warning")
        return None
    certain = [need for need in missing if facts.outside.get(need) is not None]
    rivals = {need: rival for need in missing if (rival := _rival(need, stack, catalogue))}
    if not (is_wanted and (certain or rivals)):
        return None
    missing.sort(key=lambda need: (need not in rivals, need not in certain))
    rival = rivals.get(missing[0])
    is_proven = missing[0] in certain and (rival is not None or (facts.is_system_known and bool(target.gpus)))
    row, is_absent = (
        catalogue.libraries.loads(build.name, build.version),
        facts.is_system_known and missing[0] in certain,
    )
    return Problem(
        Code.CUDA_RUNTIME if rival else Code.MISSING_LIBRARY,
        UnmetLibraries(build, tuple(missing), rival, is_absent, needs_path=row is not None and row.finds != "wheels"),
        "error" if is_proven and facts.use != "optional" else "warning",
        build.name,
        tuple(library_fixes(build, missing, stack, target, catalogue)),
        related=(build, rival[0]) if rival else (build,),
    )


def _rival(need: str, stack: Stack, catalogue: Catalogue) -> tuple[Build, str] | None:
    """Another major of the library, in NVIDIA's wheel or in torch. A package's private copy says nothing."""
    known = catalogue.libraries
    for build in stack.values():
        found = build.libraries and known.among(need, build.libraries.provides, any_major=True)
        if found and (build.torch or known.cuda_of_wheel(build.name)):
            return build, found
    return None


def _of_torch_and_extensions(stack: Stack, machine: Machine) -> Iterator[Problem]:
    yield from _shadowed(machine)
    if (torch := stack.torch) and (names := tuple(filter(CUDA_LIBRARY.match, machine.absent.get(TORCH, ())))):
        fix = Reinstall(Requirement(f"{TORCH}=={torch.version}"), with_dependencies=True)
        yield Problem(Code.CUDA_RUNTIME, AbsentLibraries(torch, names), package=TORCH, fixes=(fix,))
    for extension in stack.extensions:
        choices = extension.needs.torch_choices if extension.needs else []
        if torch and (absent := _absent(extension, choices, machine)):
            yield absent
        if machine.libstdcxx:
            path, offered = machine.libstdcxx
            needed = max((min(each.libstdcxx or offered for each in choice) for choice in choices), default=offered)
            if needed > offered:
                yield Problem.of(Code.GLIBC, OldLibstdcxx(extension, needed, path, offered), extension)


def _shadowed(machine: Machine) -> Iterator[Problem]:
    folders = dict.fromkeys(copy.path.parent for copy in machine.library_copies)
    others = tuple(entry for entry in machine.library_path if entry not in folders)
    for folder in folders:
        copies = tuple(copy for copy in machine.library_copies if copy.path.parent == folder)
        fails = any(copy.lacks or copy.damage for copy in copies)
        yield Problem(Code.LIBRARY_SHADOWED, ShadowedLibraries(copies, others), "error" if fails else "warning", TORCH)


def _absent(extension: Build, choices: list[tuple[Binary, ...]], machine: Machine) -> Problem | None:
    def of_cuda(binary: Binary) -> list[str]:
        linked = (name for name in binary.libraries if name in machine.absent.get(binary.path, ()))
        return [name for name in linked if CUDA_LIBRARY.match(name) or ESSENTIAL_LIBRARY.match(name)]

    def of_system(binary: Binary) -> list[str]:
        return [name for name in machine.absent.get(binary.path, ()) if not _NEVER_SHIPPED.match(name)]

    if names := tuple(dict.fromkeys(name for choice in choices for name in min(map(of_cuda, choice), key=len))):
        essential = any(map(ESSENTIAL_LIBRARY.match, names))
        cause = AbsentLibraries(extension, names, for_other_torch=essential, in_part=not essential)
        return Problem.of(Code.CUDA_RUNTIME, cause, extension, severity="error" if essential else "warning")
    # Only where nothing of it can load: many packages hold optional parts for FFmpeg, SoX and the like.
    fewest = [min(map(of_system, reversed(choice)), key=len) for choice in choices]
    if fewest and all(fewest) and machine.lists_system_libraries:
        cause = AbsentLibraries(extension, tuple(dict.fromkeys(name for group in fewest for name in group)))
        return Problem.of(Code.MISSING_LIBRARY, cause, extension, severity="warning")
    return None
