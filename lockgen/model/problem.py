"""What is wrong with a stack, a plan or a file, as data. `report` turns it into a `Finding`."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum

from lockgen.model.build import Build
from lockgen.model.finding import Severity
from lockgen.model.fixes import Advice, Fix
from lockgen.model.value import Value


class Code(str, Enum):
    """Programs match on these values; docs/findings.md describes each."""

    # The stack
    TORCH_MISMATCH = "torch-mismatch"
    TORCH_CHANGED = "torch-changed"
    CXX11_ABI = "cxx11-abi"
    CUDA_RUNTIME = "cuda-runtime"
    DRIVER = "driver"
    GPU_ARCH = "gpu-arch"
    GLIBC = "glibc"
    KNOWN_CONFLICT = "known-conflict"
    MISSING_NAME = "missing-name"
    TOOLKIT_MISMATCH = "toolkit-mismatch"
    NO_BINARY_FOR_TORCH = "no-binary-for-torch"
    UNVERIFIED = "unverified"
    UNCATALOGUED_TORCH = "uncatalogued-torch"
    TORCH_MISSING = "torch-missing"
    UNBUILDABLE = "unbuildable"
    WRONG_PACKAGE = "wrong-package"
    UNREADABLE_BINARY = "unreadable-binary"

    # Solving and locking
    NO_SOLUTION = "no-solution"
    GAVE_UP = "gave-up"
    HELD_BACK = "held-back"
    OUT_OF_REACH = "out-of-reach"
    OTHER_SOURCE = "other-source"
    UNKNOWN_HASH = "unknown-hash"
    UNDATED = "undated"
    NO_HASH = "no-hash"
    NO_FALLBACK = "no-fallback"
    UNKNOWN_EXTRA = "unknown-extra"
    UNUSED_SETTINGS = "unused-settings"
    NOT_PORTABLE = "not-portable"
    NOT_SHARED = "not-shared"
    DRIFT = "drift"
    CANNOT_WRITE = "cannot-write"

    # Plans
    TORCH_MISSING_AT_BUILD = "torch-missing-at-build"
    STALE_BUILD = "stale-build"
    WRONG_WHEEL = "wrong-wheel"
    IMAGE_TORCH_REPLACED = "image-torch-replaced"
    IMAGE_CONSTRAINT = "image-constraint"
    NO_INDEX = "no-index"
    NOT_ON_INDEX = "not-on-index"
    UNQUOTED_BOUND = "unquoted-bound"
    LINE_ENDS = "line-ends"
    NOTHING_INSTALLED = "nothing-installed"
    UNREADABLE_STEP = "unreadable-step"
    SECRET = "secret"
    RELAXED = "relaxed"

    # Creating, running and verifying
    PLATFORM = "platform"
    WHICH_TARGET = "which-target"
    NOT_IN_IMAGE = "not-in-image"
    PREFIX_TAKEN = "prefix-taken"
    HASH_MISMATCH = "hash-mismatch"
    MISSING_FILE = "missing-file"
    BUILD_FAILED = "build-failed"
    INSTALL_FAILED = "install-failed"
    IMPORT_FAILED = "import-failed"
    NOT_IMPORTED = "not-imported"
    NOT_CREATED = "not-created"
    UNFINISHED = "unfinished"
    LEFT_OUT = "left-out"
    BUILT_HERE = "built-here"
    GUARD = "guard"
    GPU_TEST = "gpu-test"
    NO_GPU = "no-gpu"
    BUILT_LATER = "built-later"
    EDITABLE = "editable"
    BUSY = "busy"

    # doctor, explain and install
    LIBRARY_SHADOWED = "library-shadowed"
    MISSING_LIBRARY = "missing-library"
    MISSING_BINARY = "missing-binary"
    PYTHON_MISMATCH = "python-mismatch"
    TORCH_NOT_IMPORTED = "torch-not-imported"
    UNMET_REQUIREMENT = "unmet-requirement"
    UNREADABLE_METADATA = "unreadable-metadata"
    NO_REPAIR = "no-repair"
    NOT_APPLIED = "not-applied"
    ALREADY_BROKEN = "already-broken"
    REPLACED_CONDA = "replaced-conda"
    UNKNOWN = "unknown"

    # Any command
    BAD_INPUT = "bad-input"
    UNREACHABLE = "unreachable"
    UNREADABLE = "unreadable"
    UNSUPPORTED = "unsupported"
    UV_FAILED = "uv-failed"
    SYSTEM = "system"
    SKIPPED = "skipped"

    def __str__(self) -> str:
        return self.value


class Cause(Value):
    """The facts that a message is made from. The subclasses are in `model/causes`."""


class Message(Cause):
    """For one operation that failed, such as a download. It is only ever shown, so it needs no other fields."""

    text: str

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Problem:
    code: Code
    cause: Cause
    severity: Severity = "error"
    package: str | None = None
    """The one that breaks."""
    fixes: tuple[Fix, ...] = ()
    """Any one is enough; the best comes first. With none, the cause's general advice is shown."""
    file: str | None = None
    line: int | None = None
    detail: tuple[str, ...] = ()
    """Lines quoted from a file or a log."""
    related: tuple[Build, ...] = ()
    """The builds that are involved."""

    @classmethod
    def of(cls, code: Code, cause: Cause, build: Build, *others: Build, severity: Severity = "error") -> "Problem":
        """A problem of `build`, in which the others play a part."""
        return cls(code, cause, severity, build.name, related=(build, *others))

    @classmethod
    def plain(
        cls,
        code: Code,
        message: str,
        severity: Severity = "error",
        package: str | None = None,
        fix: str | None = None,
        file: str | None = None,
        line: int | None = None,
        detail: tuple[str, ...] = (),
    ) -> "Problem":
        return cls(code, Message(message), severity, package, (Advice(fix),) if fix else (), file, line, detail)


def errors_in(problems: Iterable[Problem]) -> list[Problem]:
    return [problem for problem in problems if problem.severity == "error"]


def gravest_first(problems: Iterable[Problem]) -> list[Problem]:
    return sorted(problems, key=lambda problem: ("error", "warning", "note").index(problem.severity))
