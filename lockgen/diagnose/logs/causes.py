"""The causes that take more than their wording: libraries, glibc, driver, GPU, builds and the catalogue's bounds."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from packaging.utils import canonicalize_name
from packaging.version import Version

from lockgen.diagnose.logs.advice import NEWER_LIBSTDCXX, fitting_build
from lockgen.diagnose.logs.facts import LogFacts
from lockgen.diagnose.logs.patterns import load_signs, phrase
from lockgen.model.build import TORCH
from lockgen.model.problem import Code, Problem

_MOST = 30
_NUMBERED_AS_CUDA = ("libcudart", "libnvrtc", "libcublas", "libnpp", "libnvJitLink", "libnvjpeg")
_NOT_FOUND = phrase(
    r"(?P<library>lib(?:cu(?:dart|blas|dnn|fft|file|rand|solver|sparse|pti)|nccl|npp"
    r"|nv(?:JitLink|rtc|ToolsExt|jpeg|shmem)|c10|torch(?=[_.]))[\w-]{0,30}\.so(?:\.(?P<major>\d{1,3})[.\d]{0,8})?)"
    r"(?:: cannot open shared object file|\.?\*?(?:\[0-9\])? not found in the system path)"
)
_VERSION_NOT_FOUND = phrase(
    r"version\W{1,8}(?P<family>GLIBC|GLIBCXX|CXXABI)_(?P<version>\d{1,2}(?:\.\d{1,3}){1,2})\W{0,2} not found"
    r"(?: \(required by (?P<path>[^\s)]{1,400}))?"
)
_OLD_DRIVER = phrase(
    r"driver on your system is too old(?: \(found version (?P<version>\d{4,5})\))?"
    r"|driver version is insufficient for CUDA runtime version"
)
_TORCH_LACKS_GPU = phrase(
    r"with CUDA capability (?P<arch>sm_\d{2,3}) is not compatible with the current PyTorch"
    r"|which is of (?:cuda|compute) capability (?:\(CC\) )?(?P<capability>\d{1,2}\.\d)"
)
_NO_KERNEL = phrase(r"no kernel image is available")
_NO_TORCH = phrase(r"No module named 'torch'")
_NOT_IN_TORCH = phrase(
    r"module '(?P<module>torch(?:\.\w{1,40}){0,6})' has no attribute '(?P<name>\w{1,80})'"
    r"|cannot import name '(?P<imported>\w{1,80})' from '(?P<source>torch(?:\.\w{1,40}){0,6})'"
    r"|No module named '(?P<submodule>torch(?:\.\w{1,40}){1,6})'"
)
_ANY_FRAME = re.compile(r'File "([^"\n]{1,400})", line')
_NO_MODULE = phrase(r"No module named '(?P<module>[\w.]{1,80})'")
_BUILD = phrase(
    r"[Gg]et(?:ting)?[\s_]require(?:ments to|s_for)[\s_]build|egg_info|[Bb]uild backend|pip-build-env"
    r"|Failed to (?:download and )?build|Preparing metadata|PEP\s?517|subprocess-exited-with-error"
)
_BUILT_PACKAGE = re.compile(
    r"(?:pip-(?:install|wheel|download)-\w{1,20}/(?=[\w.-]{1,80}_[0-9a-f]{32}/)|sdists-v\d+/\w{1,20}/"
    r"|(?:Failed to (?:download and )?build|[Bb]uilding wheel for) '?|Collecting (?!git\+|https?:)|for dependency "
    r"|[-•] Installing )([A-Za-z][\w-]{0,80}?)(?:_[0-9a-f]{32})?(?![\w-])"
)


def built_package(facts: LogFacts, position: int) -> str | None:
    """The one that an installer was building when this was printed."""
    before = _BUILT_PACKAGE.findall(facts.log.before(position, 6000))
    after = (match[1] for match in _BUILT_PACKAGE.finditer(facts.log.text, position, position + 3000))
    name = before[-1] if before else next(after, None)
    return canonicalize_name(name) if name else None


def missing_libraries(facts: LogFacts) -> Iterator[Problem]:
    seen = set()
    for match in islice(_NOT_FOUND.finditer(facts.log.text), _MOST):
        at, package = match.start(), facts.culprit(match.start())
        if package not in seen:
            seen.add(package)
            problem = _missing_library(facts, match["library"], match["major"], package, at)
            yield replace(problem, package=package, line=facts.log.line_at(at))


def _missing_library(facts: LogFacts, library: str, major: str | None, package: str | None, at: int) -> Problem:
    torch = facts.torch(at)
    links = f"{facts.label(package, at) if package else 'A compiled module'} links {library}"
    if package == TORCH:
        message = f"{links}, but the wheel that holds it is missing, or was removed with its twin for another CUDA."
        pin = f"=={torch.version.public}" if torch else ""
        return Problem.plain(Code.CUDA_RUNTIME, message, fix=f"pip install --force-reinstall torch{pin}")
    if re.fullmatch(r"lib(c10|torch|torch_cpu|torch_python)\.so", library):
        message = f"{links}, which is found only once torch has been imported."
        return Problem.plain(
            Code.TORCH_NOT_IMPORTED, message, fix="import torch before it; if that fails, install torch"
        )

    code, fix = Code.CUDA_RUNTIME, fitting_build(facts, package, torch, at)
    if re.match(r"libtorch_cuda_(cu|cpp)", library):
        code, message = Code.TORCH_MISMATCH, f"{links}, which torch dropped in 2.0, so it was built for 1.13 or older."
    elif library.startswith(("libc10", "libtorch")):
        message = f"{links}, so it was built for another variant of torch than this one, which may be CPU-only."
    elif major and library.startswith(_NUMBERED_AS_CUDA):
        message = f"{links}, so it was built for CUDA {major}, whose runtime is not there."
        if torch and torch.torch and (cuda := torch.torch.cuda) and cuda.major != int(major):
            message += f" {torch} brings CUDA {cuda}."
        fix += f"\n# or use a torch that was built with CUDA {major}"
    elif major and library.startswith("libcudnn"):
        message = f"{links}, so it was built for cuDNN {major}, which is not there or not on the library path."
        fix += f"\n# or use a torch that brings cuDNN {major}, and put its nvidia/cudnn/lib on LD_LIBRARY_PATH"
    else:
        message = f"{links}, which is not there: it was built for another CUDA than torch brings."
    return Problem.plain(code, message, fix=fix)


def old_system(facts: LogFacts) -> Iterator[Problem]:
    matches = list(islice(_VERSION_NOT_FOUND.finditer(facts.log.text), _MOST))
    for match in sorted(
        matches, key=lambda match: (match["family"] == "GLIBC", Version(match["version"])), reverse=True
    ):
        at, wanted = match.start(), Version(match["version"])
        package = facts.owner(match["path"]) if match["path"] else facts.culprit(at)
        subject = facts.label(package, at) if package else "A compiled module"
        if match["family"] == "GLIBC":
            glibc = facts.glibc if facts.glibc and facts.glibc < wanted else None
            message = (
                f"{subject} was compiled for glibc {wanted} or newer, and this system has {glibc or 'an older one'}."
            )
            below = glibc or Version(f"{wanted.major}.{max(wanted.minor - 1, 0)}")
            fix = fitting_build(facts, package, facts.torch(at), at, below)
        else:
            message = f"{subject} needs {match['family']}_{wanted}, and loaded an older libstdc++."
            fix = NEWER_LIBSTDCXX
        yield Problem.plain(Code.GLIBC, message, package=package, fix=fix, line=facts.log.line_at(at))


def old_driver(facts: LogFacts) -> Iterator[Problem]:
    matches = list(islice(_OLD_DRIVER.finditer(facts.log.text), _MOST))
    if not matches:
        return
    match = next((match for match in matches if match["version"]), matches[0])
    torch, driver = facts.torch(match.start()), facts.driver
    cuda = torch.torch.cuda if torch and torch.torch else None
    message = "The NVIDIA driver is too old for the CUDA that torch was built with."
    if number := int(match["version"] or 0):
        supported = Version(f"{number // 1000}.{number % 1000 // 10}")
        message = f"The NVIDIA driver supports CUDA up to {supported}, and torch was built with a newer major."
        shipped = (
            row.driver for row in facts.catalogue.hardware.toolkits if row.version.release[:2] == supported.release
        )
        driver = driver or next((Version(str(each.major)) for each in shipped if each), None)
        if cuda is None or cuda.major <= supported.major:
            torch, cuda = None, None
            rows = [
                row for (_, platform), row in facts.catalogue.torches.releases.items() if platform == facts.platform
            ]
            if first := next((row for row in rows if row.cuda and row.cuda.major > supported.major), None):
                message += f" The default index's torch has CUDA {first.cuda} or newer from {first.version} on."
    if torch and cuda:
        message += (
            f" {torch} has CUDA {cuda}, which needs driver {facts.catalogue.hardware.driver_floor(cuda)} or newer."
        )
    fix = f"lockgen solve torch --driver {driver or 'VERSION'}  # the newest torch that runs; or upgrade the driver"
    yield Problem.plain(Code.DRIVER, message, package=TORCH, fix=fix, line=facts.log.line_at(match.start()))


def unsupported_gpu(facts: LogFacts) -> Iterator[Problem]:
    text = facts.log.text
    if not (match := _TORCH_LACKS_GPU.search(text) or _NO_KERNEL.search(text)):
        return
    at, stated = match.start(), next(filter(None, match.groups()), None)
    gpu = facts.catalogue.hardware.gpu(stated) if stated and not stated.startswith(("0", "sm_0")) else facts.gpu
    torch, package = facts.torch(at), TORCH
    if not stated:
        runs = gpu and torch and torch.gpu_archs and facts.catalogue.hardware.code_for(gpu.arch, torch.gpu_archs)
        culprit = facts.culprit(at)
        if culprit and (facts.links_torch(culprit) or runs) and (runs or not (gpu and torch and torch.gpu_archs)):
            package = culprit
    message = f"{facts.label(package, at)} holds no code for this GPU{f', {gpu}' if gpu else ''}."
    if listed := phrase(r"supports CUDA capabilities((?: (?:sm|compute)_\w{2,5}){1,20})").search(text):
        message += f" It was compiled for {', '.join(listed[1].split())}."
    fix = (
        f"lockgen solve {shlex.quote(package)} --gpu {f'sm_{gpu.arch}' if gpu else 'NAME'}  # names a build that has it"
    )
    yield Problem.plain(Code.GPU_ARCH, message, package=package, fix=fix, line=facts.log.line_at(at))


def torch_missing_at_build(facts: LogFacts) -> Iterator[Problem]:
    for match in islice(_NO_TORCH.finditer(facts.log.text), _MOST):
        at = match.start()
        if _BUILD.search(facts.log.text, max(at - 6000, 0), at + 2000):
            package = built_package(facts, at)
            message = (
                f"The setup.py of {package or 'this package'} imports torch, which its build could not see: either "
                "torch was not installed yet, or the build was isolated, as it always is with uv and from pip 25.3."
            )
            command = f"pip install --no-build-isolation {shlex.quote(package or 'PACKAGE')}"
            fix = f"pip install torch setuptools wheel packaging ninja psutil && {command}"
            yield Problem.plain(
                Code.TORCH_MISSING_AT_BUILD, message, package=package, fix=fix, line=facts.log.line_at(at)
            )


def missing_binaries(facts: LogFacts) -> Iterator[Problem]:
    """The Python part of an extension is there, and its compiled part is not."""
    for match in islice(_NO_MODULE.finditer(facts.log.text), _MOST):
        module, at = match["module"], match.start()
        package = facts.package_of(module)
        is_binary = module.endswith(("._C", "._ext", "_cuda", "_C", "_ext"))
        if is_binary and package != TORCH and (facts.is_catalogued(package) or "." in module):
            message = (
                f"{facts.label(package, at)} lacks its compiled module {module}: it was installed without its kernels "
                "or for another Python, or a source folder of the same name hides the installed package."
            )
            fix = fitting_build(facts, package, facts.torch(at), at)
            yield Problem.plain(Code.MISSING_BINARY, message, package=package, fix=fix, line=facts.log.line_at(at))


def torch_lacks_name(facts: LogFacts) -> Iterator[Problem]:
    """Only where an installed package asks for it: in the user's own code it may be a slip of the pen."""
    for match in islice(_NOT_IN_TORCH.finditer(facts.log.text), 3):
        at = match.start()
        frames = _ANY_FRAME.findall(facts.log.before(at, 2000).rpartition("Traceback (most")[2])
        caller = next((path for path in reversed(frames) if "-packages/torch/" not in path), "")
        if "-packages/" in caller and (package := facts.owner(caller)):
            name = match["submodule"] or f"{match['module'] or match['source']}.{match['name'] or match['imported']}"
            message = f"{facts.label(package, at)} uses {name}, which {facts.torch(at) or 'this torch'} does not have"
            message += ": it was written for another torch, and its metadata does not say so."
            fix = f"use a release of {package} from the time of this torch, or change torch and its extensions together"
            yield Problem.plain(Code.KNOWN_CONFLICT, message, package=package, fix=fix, line=facts.log.line_at(at))


def broken_bounds(facts: LogFacts) -> Iterator[tuple[str, Problem]]:
    """Each with the dependency to change."""
    for bound in facts.catalogue.bounds:
        for error in bound.errors:
            spelt = r"'?\s{0,8}'?".join(re.escape(word.strip("'")) for word in error.split())
            if not (match := re.search(spelt, facts.log.text)):
                continue
            at = match.start()
            own = next((m.version for m in facts.mentions(bound.package, at) if bound.applies(m.version)), None)
            other = next((m.version for m in facts.mentions(bound.dependency, at) if not bound.allows(m.version)), None)
            proof = load_signs().common_errors.get(error)
            if proof and proof not in facts.log.text and not (own and other):
                continue
            versions = own or ",".join(sorted(map(str, bound.versions), reverse=True))
            message = f"{bound.package} {versions}".strip() + f" {bound.effect} {bound.when}"
            message += f" unless {bound.dependency} is {bound.requires}, which its metadata does not say."
            message += f" The text has {bound.dependency} {other}." if other else ""
            tool = "conda" if bound.package == "pytorch" else "pip"
            fix = f"{tool} install {shlex.quote(f'{bound.dependency}{bound.requires}')}  # or change {bound.package}"
            named = bound.package.replace("-", "_") in facts.lower.replace("-", "_")
            package = bound.package if named else bound.dependency
            yield (
                bound.dependency,
                Problem.plain(Code.KNOWN_CONFLICT, message, "error", package, fix, line=facts.log.line_at(at)),
            )
