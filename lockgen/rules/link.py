"""The link check: whether what an extension's binaries ask for is what a torch exports."""

from collections.abc import Iterator

from packaging.version import Version

from lockgen.model.accelerator import CPU, Cuda
from lockgen.model.build import Build, TorchBuild
from lockgen.model.causes.rules import MissingSymbols, NoBinaryForTorch, OtherAccelerator
from lockgen.model.finding import Severity
from lockgen.model.linking import fitting_releases, other_torches, unresolved
from lockgen.model.needs import Needs
from lockgen.model.problem import Code, Problem
from lockgen.model.symbols import abi_of
from lockgen.model.target import Target

_CODES = {"abi": Code.CXX11_ABI, "cpu-only": Code.CUDA_RUNTIME, None: Code.TORCH_MISMATCH}


def link_problems(extension: Build, torch: Build, target: Target) -> Iterator[Problem]:
    """A missing symbol proves failure. None missing proves nothing, so the declared rules still apply."""
    needs, build = extension.needs, torch.torch
    if needs is None or build is None:
        return
    if missing := _missing_symbols(extension, needs, build):
        severity: Severity = "warning" if needs.plug_in else "error"
        yield Problem.of(_CODES[missing.reason], missing, extension, torch, severity=severity)
    if served := other_torches(needs, build.version):
        cause = NoBinaryForTorch(extension, build, tuple(served))
        yield Problem.of(Code.NO_BINARY_FOR_TORCH, cause, extension, torch, severity="warning")
    # `built_for` speaks for a wheel with one runtime; this is for those with a file per CUDA.
    if extension.built_for and extension.built_for.cuda is None and build.cuda and not target.cpu_only:
        for majors in ({binary.cuda for binary in choice} for choice in needs.torch_choices):
            if len(majors) > 1 and None not in majors and build.cuda.major not in majors:
                shipped = tuple(Cuda(Version(major)) for major in sorted(map(str, majors)))
                yield Problem.of(Code.CUDA_RUNTIME, OtherAccelerator(extension, shipped, build), extension, torch)
                return


def _missing_symbols(extension: Build, needs: Needs, torch: TorchBuild) -> MissingSymbols | None:
    if torch.exports is None or not (found := unresolved(needs, torch.version, torch.exports)):
        return None
    symbols = tuple((symbol, each.binary.path) for each in found for symbol in each.symbols)
    fitting = tuple(fitting_releases(needs, torch.exports))
    if torch.cxx11_abi is not None and {abi_of(symbol) for symbol, _ in symbols} - {None} == {not torch.cxx11_abi}:
        return MissingSymbols(extension, torch, symbols, fitting, "abi")
    lacks_cuda = torch.accelerator == CPU and all("cuda" in symbol.lower() for symbol, _ in symbols)
    return MissingSymbols(extension, torch, symbols, fitting, "cpu-only" if lacks_cuda else None)
