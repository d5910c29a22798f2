"""What a pasted text tells of the environment. In a thread, each error is read with the statements nearest to it."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from lockgen.catalogue.catalogue import Catalogue, Image
from lockgen.diagnose.logs.gpus import amd_gpu, nvidia_gpu, shows_rocm_error
from lockgen.diagnose.logs.text import LogText
from lockgen.model.build import TORCH, Build
from lockgen.model.machine import Nvcc
from lockgen.model.platform import Platform
from lockgen.model.problem import Code, Problem
from lockgen.model.target import Gpu
from lockgen.rules.rocm import is_rocm

_MOST_MENTIONS = 2000
_VERSION = (
    r"v?(\d{1,3}\.\d{1,3}(?:\.\d{1,3})?(?:(?:a|b|rc|\.?post|\.?dev)\d{1,14}){0,2}"
    r"(?:\+[a-z0-9][a-z0-9._]{0,40})?)(?![\d*])"
)
_BETWEEN = (
    r"(?:\.__version__\)?['\"]?(?:\n(?:out\[\d+\]:)?)?"
    r"|[ _-]?version(?: is| of)?| is| becomes)?[ :=|*'\"(,~-]{0,60}(?:\nversion: )?"
)
_MOVED_TO = rf"(?: (?:to|->|=>) {_VERSION})?"
# What was asked for, advised or removed is not what is installed.
_NOT_INSTALLED = re.compile(
    r"(?:requires?|required|uninstall(?:ing|ed)|installation|(?:built|compiled) (?:for|against|with))"
    r"(?::\s+| +)\S{0,2}\Z"
)
_HEARSAY = re.compile(r"install |collecting|download|cached|downgrad|\btry\b|\buse\b|works|should|fixed|solved")
_ADVICE = re.compile(r"should|\btry\b|\bworks\b")
_LISTED = re.compile(r"(?:^|\n)(?:\[pip3?\]|\[conda\]|name:|[-+*] ?)? ?$|(?:you have|successfully installed[^\n]*) $")
_IMAGE = re.compile(r"(?:pytorch|ngc|nvcr)[^\n\d]{0,30}(?<![\d.])(2[2-9]\.(?:0[1-9]|1[0-2]))(?!\.?\d)|\.nv(2\d\.\d\d?)")
_DOCKER_IMAGE = re.compile(r"pytorch/pytorch:[\w.-]{1,60}(?:devel|runtime)")
_INSTALLED_PATH = re.compile(r"(?:site|dist)-packages/([\w.]{1,100})")
_FRAME = re.compile(r"(?:site|dist)-packages/([\w.-]{1,100})(\S{0,200})|(?:\bfrom|^import) ([a-z]\w{1,60})\b", re.M)
_ANY_FRAME = re.compile(r'File "([^"\n]{1,400})", line')
_FILE = re.compile(r"""([^\s'":(]*\.so[.\d]*)\W*(?:[Uu]|symbol lookup error\W*)?$""")
_BUILT_PACKAGE = re.compile(
    r"(?:pip-(?:install|wheel|download)-\w{1,20}/(?=[\w.-]{1,80}_[0-9a-f]{32}/)|sdists-v\d+/\w{1,20}/"
    r"|(?:Failed to (?:download and )?build|[Bb]uilding wheel for) '?|Collecting (?!git\+|https?:)|for dependency "
    r"|[-•] Installing )([A-Za-z][\w-]{0,80}?)(?:_[0-9a-f]{32})?(?![\w-])"
)


@dataclass(frozen=True)
class Mention:
    version: Version
    position: int
    weight: int
    """2 for a package list, 1 for prose, 0 for a command or a piece of advice."""


@dataclass(frozen=True)
class Symptom:
    """An error in the text, with the part of a stack that the text gives around it."""

    problem: Problem
    """What can be said without the rules."""
    position: int
    builds: tuple[Build, ...]
    rules: tuple[Code, ...] = ()
    """What `audit` may find as its cause."""
    needs_other_build: bool = False
    vague: bool = False
    dependency: str | None = None
    nvcc: Nvcc | None = None
    glibc: Version | None = None
    """One that the machine lacks."""
    library: str | None = None
    """The one that the error names."""


class LogFacts:
    def __init__(self, log: LogText, catalogue: Catalogue) -> None:
        self.log, self.catalogue = log, catalogue
        # The one letter whose lower case is longer would shift every position.
        self.lower = log.text.replace("\u0130", "I").lower()
        self._mentions: dict[str, list[Mention]] = {}

    def mentions(self, name: str, near: int = 0) -> list[Mention]:
        """The versions that it gives of a package, the most credible first."""
        if name not in self._mentions:
            self._mentions[name] = self._find_mentions(name)
        return sorted(self._mentions[name], key=lambda each: (-each.weight, abs(each.position - near)))

    def version(self, name: str, near: int = 0) -> Version | None:
        return next((each.version for each in self.mentions(name, near) if each.weight), None)

    def label(self, name: str, near: int = 0) -> str:
        version = self.version(name, near)
        return f"{name} {version.public}" if version else name

    def torches(self, near: int = 0) -> list[tuple[Build, int]]:
        """Each torch that it may have, with the weight of its mention. An image's torch counts as listed."""
        versions: dict[Version, int] = {}
        for each in self.mentions(TORCH, near):
            versions.setdefault(each.version, each.weight)
        found = [(self.torch_of(version), weight) for version, weight in islice(versions.items(), 8)]
        if self.image and (own := self.image.stack.torch):
            others = [
                (build, weight) for build, weight in found if build.version.release[:2] != own.version.release[:2]
            ]
            # People do install another torch over an image's.
            return sorted([(own, 2), *others], key=lambda pair: (-pair[1], pair[0] is own))
        return found

    def torch(self, near: int = 0) -> Build | None:
        return next((build for build, weight in self.torches(near) if weight), None)

    def build(self, name: str | None, near: int = 0) -> Build | None:
        """Taken for the official one, if the text gives its version."""
        version = self.version(name, near) if name else None
        return self.catalogue.describe(name, version, platform=self.platform) if name and version else None

    @cached_property
    def image(self) -> Image | None:
        for match in islice(_IMAGE.finditer(self.lower), 20):
            around = self.lower[max(match.start() - 30, 0) : match.start()].rpartition("\n")[2]
            if _ADVICE.search(around + self.lower[match.start() : match.end() + 20].partition("\n")[0]):
                continue
            year, month = (match[1] or match[2]).split(".")
            if image := self.catalogue.images.find(f"nvcr.io/nvidia/pytorch:{year}.{int(month):02}-py3"):
                return image
        reference = _DOCKER_IMAGE.search(self.lower)
        return self.catalogue.images.find(reference[0]) if reference else None

    @cached_property
    def glibc(self) -> Version | None:
        if match := re.search(r"(?:glibc-|with-glibc|ldd \([^)\n]{0,60}\) )(2\.\d\d)\b", self.lower):
            return Version(match[1])
        for row in self.catalogue.systems:
            name = rf"{re.escape(row.name)}(?: linux)?(?: release)?[ :-]{{0,2}}{re.escape(row.release)}(?!\d)"
            if re.search(name, self.lower):
                return row.glibc
        return self.image.glibc if self.image else None

    @cached_property
    def driver(self) -> Version | None:
        match = re.search(r"driver(?: version)?[ :=]{1,20}(\d{3}(?:\.\d{1,3}){0,2})\b", self.lower)
        return Version(match[1]) if match else None

    @cached_property
    def gpu(self) -> Gpu | None:
        amd = amd_gpu(self.lower, self.catalogue.hardware)
        return amd if self._runs_rocm else nvidia_gpu(self.lower, self.catalogue.hardware) or amd

    @cached_property
    def on_rocm(self) -> bool:
        """Its user has an AMD GPU."""
        return self._runs_rocm or (self.gpu.is_amd if self.gpu else "/whl/rocm" in self.lower)

    @cached_property
    def _runs_rocm(self) -> bool:
        listed = [build for build, weight in self.torches() if weight]
        return shows_rocm_error(self.lower) or any(map(is_rocm, listed[:1]))

    def python(self, near: int) -> Version | None:
        pattern = r"(?:cpython-|-cp|python[ :=/]{0,3}(?:version[ :]{1,20})?)3\.?([6-9]|[12]\d)(?!\d)"
        match = re.search(pattern, self.lower[max(near - 300, 0) : near + 300]) or re.search(pattern, self.lower)
        return Version(f"3.{match[1]}") if match else None

    @cached_property
    def platform(self) -> Platform:
        return Platform.LINUX_AARCH64 if "aarch64" in self.lower and "x86_64" not in self.lower else Platform.LINUX_64

    def owner(self, path: str) -> str | None:
        """The package that a compiled file belongs to."""
        parts = [part.partition(".")[0] for part in path.split("/") if re.match(r"\w", part.lstrip("."))]
        if not parts:
            return None
        if installed := _INSTALLED_PATH.findall(path):
            return self.package_of(parts[-1]) if parts[-1] in self._modules else self.package_of(installed[-1])
        names = [*reversed(parts), parts[-1].removeprefix("lib")]
        if known := next((name for name in names if self.is_catalogued(self.package_of(name))), None):
            return self.package_of(known)
        generic = parts[-1].startswith("_") and len(parts) > 1
        return self.package_of(parts[-2] if generic else parts[-1].removeprefix("lib")) or None

    def package_of(self, module: str) -> str:
        module = module.partition(".")[0]
        return self._modules.get(module) or canonicalize_name(module.lstrip("_"))

    def is_catalogued(self, name: str) -> bool:
        return name in self.catalogue.package_names or name in self._modules.values()

    def links_torch(self, name: str | None) -> bool:
        row = self.catalogue.package(name) if name else None
        return bool(row and row.links_torch)

    def culprit(self, position: int) -> str | None:
        """The innermost package of the traceback that ends here. torch loads other packages' libraries for them."""
        before = self.log.before(position, 2000).rpartition("Traceback (most")[2]
        for installed, rest, imported in reversed(_FRAME.findall(before)):
            name = self.package_of(installed or imported)
            if (name, rest[:8]) != (TORCH, "/_ops.py") and (installed or self.is_catalogued(name)):
                return name
        return None

    def caller(self, position: int) -> str | None:
        """The installed package that called torch. In the user's own code, a wrong name may be a typo."""
        frames = _ANY_FRAME.findall(self.log.before(position, 2000).rpartition("Traceback (most")[2])
        path = next((path for path in reversed(frames) if "-packages/torch/" not in path), "")
        return self.owner(path) if "-packages/" in path else None

    def being_built(self, position: int) -> str | None:
        before = _BUILT_PACKAGE.findall(self.log.before(position, 6000))
        after = (match[1] for match in _BUILT_PACKAGE.finditer(self.log.text, position, position + 3000))
        name = before[-1] if before else next(after, None)
        return canonicalize_name(name) if name else None

    def file_before(self, position: int) -> str:
        """The library that the loader names before its complaint."""
        words = self.log.before(position, 400).rsplit(maxsplit=3)[-3:]
        files = (_FILE.match(" ".join(words[at:]).lstrip("'\"(")) for at in range(len(words)))
        return next((file[1] for file in files if file), "")

    @cached_property
    def _modules(self) -> dict[str, str]:
        rows = ((name, self.catalogue.package(name)) for name in self.catalogue.package_names)
        catalogued = {module: name for name, row in rows if row for module in row.imports if "." not in module}
        return {name: row.package for row in self.catalogue.modules for name in row.names} | catalogued

    def _find_mentions(self, name: str) -> list[Mention]:
        spelt = re.escape(name).replace(r"\-", "[-_ .]?")
        found = []
        for match in islice(re.finditer(spelt + _BETWEEN + _VERSION + _MOVED_TO, self.lower), _MOST_MENTIONS):
            before = self.lower[max(match.start() - 400, 0) : match.start()]
            before = before.removesuffix("py") if name == TORCH else before
            if re.search(r"\w-?\Z", before[-2:]) or _NOT_INSTALLED.search(before[-40:]):
                continue
            # The name of a folder, such as envs/torch2.1/, outlives what was first put in it.
            if before.endswith("/") and self.lower.startswith("/", match.end()):
                continue
            with suppress(InvalidVersion):
                version = Version((match[2] or match[1]).rstrip("._").replace("+cuda", "+cu"))
                if name == TORCH and version.major > 9:
                    continue
                line = before.rpartition("\n")[2]
                weight = 2 if _LISTED.search(f"\n{line}") else 0 if _HEARSAY.search(line) else 1
                found.append(Mention(version, match.start(), weight))
        return found

    def torch_of(self, version: Version) -> Build:
        """A list says 2.6.0 where collect_env says 2.6.0+cu126, or gives the CUDA on another line."""
        if len(version.release) == 2 and not version.pre:
            version = Version(f"{version.public}.0{f'+{version.local}' if version.local else ''}")
        labelled = (each.version for each in self.mentions(TORCH) if each.weight and each.version.local)
        version = next((each for each in labelled if not version.local and each.public == version.public), version)
        version = Version(re.sub(r"\+cu(\d+)\.(\d)\b.*", r"+cu\1\2", str(version)))
        build = self.catalogue.describe(TORCH, version, platform=self.platform)
        built = re.search(r"cuda used to build pytorch ?: (\d+)\.(\d)", self.lower)
        if built and not version.local and build.torch and build.torch.cuda != Version(f"{built[1]}.{built[2]}"):
            build = self.catalogue.describe(TORCH, Version(f"{version}+cu{built[1]}{built[2]}"), platform=self.platform)
        # Not "-D_GLIBCXX_USE_CXX11_ABI=0", which is some compiler's command line.
        stated = re.search(r"(?:\._glibcxx_use_cxx11_abi|with_cxx11_abi\(\))\W{1,12}(true|false)", self.lower)
        if stated and build.torch:
            return replace(build, torch=replace(build.torch, cxx11_abi=stated[1] == "true"))
        return build
