"""What a symbol's name tells: whether it is torch's, which C++ ABI it has, and how people write it."""

import re
from collections.abc import Iterable, Sequence

from packaging.version import Version

# A name in one of torch's namespaces (also as a vtable, type info, thunk, guard or thread-local), the tensor casters
# and wrappers of libtorch_python, or a function of the stable C shim.
TORCH_SYMBOL = (
    r"_Z(?:T[VISTHW]|Th[n\d]+_|Tv[n\d]+_[n\d]+_|GV)?Z?N[VKRO]*(?:2at|3c10|4c10d|5torch|6caffe2)(?=[\dLa-z])"
    r"|_ZN8pybind116detail11type_casterI(?:N2at|N3c10|N5torch)"
    r"|(?:_Z\d+)?THC?P[A-Z]"
    r"|(?:aoti_)?torch_[a-z]"
)
_TORCH_SYMBOL = re.compile(TORCH_SYMBOL)
# The driver's own (libcuda, libnvidia-*, libnvcuvid) are left out: a machine with no GPU need not have them.
CUDA_LIBRARY = re.compile(
    r"lib(cudart|cublas\w*|cudnn\w*|cufft|cufile|curand|cusolver|cusparse\w*|cupti|nccl|npp\w+"
    r"|nvJitLink|nvrtc|nvToolsExt|nvjpeg|nvshmem\w*)\.so"
)
# What only a CUDA torch has, and what only a ROCm torch has.
CUDA_BACKEND = re.compile(r"lib(cudart|c10_cuda|torch_cuda\w*)\.so")
HIP_BACKEND = re.compile(r"lib(amdhip64|c10_hip|torch_hip)\.so")
ESSENTIAL_LIBRARY = re.compile(r"lib(cudart|c10|torch)(_\w+)?\.so")
# Substitutions, template parameters, literals and constructors hold digits that are no length.
_TOKEN = re.compile(r"[ST][\dA-Z]*_|L[a-z]n?\d+E|[CD]\d|S[a-z]|(?P<length>\d{1,4})|.")
_LONGEST_DEMANGLED = 2000
_BASIC_STRING = "std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char>>"


def is_torch_symbol(symbol: str) -> bool:
    return _TORCH_SYMBOL.match(symbol) is not None


def _tokens(symbol: str) -> list[str]:
    """The parts of a mangled name. An identifier keeps its length in front."""
    tokens, position = [], 0
    while match := _TOKEN.match(symbol, position):
        position = match.end() + int(match["length"] or 0)
        tokens.append(symbol[match.start() : position])
    return tokens


def abi_of(symbol: str) -> bool | None:
    """True for the C++11 ABI's strings, False for the old ones, None for a name that is the same in both."""
    if "7__cxx11" in symbol or "B5cxx11" in symbol:
        return True
    return False if symbol.startswith("_Z") and "Ss" in symbol and "Ss" in _tokens(symbol) else None


def stem(symbol: str) -> str:
    """The start that a function's overloads share, in either ABI: its mangled name without the parameters."""
    if not symbol.startswith("_Z"):
        return symbol
    taken: list[str] = []
    for token in _tokens(symbol):
        if token in ("E", "I", "B") and any(part[0].isdigit() for part in taken):
            break
        taken.append(token)
    return "".join(taken)


def demangle(symbol: str) -> str:
    """As C++ spells it; as much as can be read of a name that was cut short."""
    if not symbol.startswith("_Z") or len(symbol) > _LONGEST_DEMANGLED:
        return symbol
    from itanium_demangler import parse

    try:
        node = parse(symbol)
        if node is not None:
            return _as_written(str(node))
    except Exception:  # The library has no error class: an unsupported or damaged name raises anything.
        pass
    names = [token.lstrip("0123456789") for token in _tokens(stem(symbol)) if token[0].isdigit()]
    return "::".join(names) or symbol


def _as_written(text: str) -> str:
    """The library prints `f const()` and `{base ctor}`."""
    text = text.replace(_BASIC_STRING, "std::__cxx11::string")
    text = re.sub(r"^([^(]*) const(\(.*)$", r"\1\2 const", text)
    return re.sub(r"(\w+)(<.*>|)::\{[a-z ]*?([cd])tor\}", lambda m: f"{m[1]}{m[2]}::{'~' * (m[3] == 'd')}{m[1]}", text)


def most_telling(symbols: Iterable[str], count: int) -> list[str]:
    """The shortest names: the plain functions, which people meet in errors and search for."""
    return sorted(symbols, key=lambda symbol: (len(symbol), symbol))[:count]


def span(releases: Sequence[Version]) -> str:
    """Their minors, as in: 2.1 to 2.3, 2.6."""
    runs: list[list[tuple[int, int]]] = []
    for minor in sorted({(release.major, release.minor) for release in releases}):
        previous = (minor[0], minor[1] - 1) if minor != (2, 0) else (1, 13)
        if runs and runs[-1][-1] == previous:
            runs[-1].append(minor)
        else:
            runs.append([minor])
    ends = (dict.fromkeys(f"{major}.{minor}" for major, minor in (run[0], run[-1])) for run in runs)
    return ", ".join(" to ".join(pair) for pair in ends)
