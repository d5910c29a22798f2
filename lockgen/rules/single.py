"""Rules for one build on the target machine."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from packaging.version import Version

from lockgen.facts.catalogue import Catalogue
from lockgen.facts.hardware import meets_floor
from lockgen.facts.rows import PackageRow
from lockgen.model.accelerator import CPU
from lockgen.model.build import Build, TorchBuild
from lockgen.model.finding import Finding
from lockgen.model.target import Gpu, Target
from lockgen.rules.link import unreadable_findings


def audit_build(build: Build, target: Target, catalogue: Catalogue) -> Iterator[Finding]:
    row = catalogue.package(build.name, build.version)
    source = build.artifact.source if build.artifact else None
    if build.torch is not None:
        yield from _torch_on_gpus(build, build.torch, target, catalogue)
        yield from _driver(build.torch, target, catalogue)
    elif target.gpus:
        for finding in _extension_on_gpus(build, row, target.gpus, catalogue):
            # An image holds much that its user never imports.
            yield replace(finding, severity="warning") if source == "image" else finding
    if build.glibc and target.glibc and build.glibc > target.glibc:
        yield _glibc(build, target.glibc)
    if row and build.compiled:
        yield from _source_build(build, row)
    if row and row.unrelated_on_index and source == "index":
        yield Finding(
            "wrong-package",
            f"The {build.name} on the package index is an unrelated project of the same name. {row.note or ''}".strip(),
            severity="warning",
            package=build.name,
            fix=f"require {build.name} by its git address",
        )
    if build.torch is not None and not build.torch.catalogued:
        yield _uncatalogued(build.torch)
    yield from unreadable_findings(build)


def _torch_on_gpus(build: Build, torch: TorchBuild, target: Target, catalogue: Catalogue) -> Iterator[Finding]:
    if not target.gpus:
        return
    if torch.accelerator == CPU:
        message = f"This {torch} is a CPU-only build, so it cannot use the {_listed(target.gpus)}."
        yield Finding("gpu-arch", message, package=build.name, fix="use a CUDA build of torch")
    elif build.gpu_archs is not None:
        name = f"{torch} (CUDA {torch.cuda})" if torch.cuda else str(torch)
        yield from _missing_code(build, name, target.gpus, torch.cuda, catalogue)
    elif torch.cuda and (gpus := [gpu for gpu in target.gpus if not catalogue.hardware.supports(torch.cuda, gpu.arch)]):
        # A vendor's build may hold PTX for the driver to compile; the catalogue does not know.
        doubtful = torch.kind == "vendor" and all(gpu.arch > 80 for gpu in gpus)
        yield Finding(
            "gpu-arch",
            f"{torch} was built with CUDA {torch.cuda}, which cannot make machine code for the {_listed(gpus)}."
            + (" It runs there only if it holds PTX." if doubtful else ""),
            severity="warning" if doubtful else "error",
            package=build.name,
            fix="use a torch built with a CUDA that has this GPU",
        )


def _extension_on_gpus(
    build: Build, row: PackageRow | None, gpus: tuple[Gpu, ...], catalogue: Catalogue
) -> Iterator[Finding]:
    floor = row.min_gpu_arch if row else None
    if floor and (old := [gpu for gpu in gpus if gpu.arch < floor]):
        yield Finding(
            "gpu-arch",
            f"{build} needs a GPU of sm_{floor} or newer. It imports on the {_listed(old)}, but no kernel runs.",
            package=build.name,
            fix=f"leave {build.name} out, or use it only on GPUs of sm_{floor} or newer",
        )
    elif build.gpu_archs is not None:
        yield from _missing_code(build, str(build), gpus, build.built_for.cuda if build.built_for else None, catalogue)


def _missing_code(
    build: Build, name: str, gpus: tuple[Gpu, ...], cuda: Version | None, catalogue: Catalogue
) -> Iterator[Finding]:
    archs = build.gpu_archs or ()
    unserved = [gpu for gpu in gpus if catalogue.hardware.code_for(gpu.arch, archs, cuda) is None]
    if not unserved:
        return
    if build.compiled:
        message = f"{name} cannot be compiled for the {_listed(unserved)}" + (f" with CUDA {cuda}." if cuda else ".")
    else:
        held = ", ".join(f"sm_{arch}" for arch in archs) or "no GPU"
        message = f"{name} has no kernels for the {_listed(unserved)}; it was built for {held}."
    yield Finding("gpu-arch", message, package=build.name, fix=f"use a build of {build.name} that has this GPU")


def _driver(torch: TorchBuild, target: Target, catalogue: Catalogue) -> Iterator[Finding]:
    if target.driver is None or target.cpu_only or torch.cuda is None:
        return
    floor = catalogue.driver_floor(torch.cuda)
    if floor and not meets_floor(target.driver, floor):
        yield Finding(
            "driver",
            f"{torch} brings CUDA {torch.cuda}, which needs driver {floor} or newer. "
            f"With driver {target.driver} it finds no GPU.",
            package="torch",
            fix=f"upgrade the NVIDIA driver to {floor} or newer",
        )


def _glibc(build: Build, glibc: Version) -> Finding:
    untagged = "-linux_" in (build.filename or "")
    return Finding(
        "glibc",
        f"{build} needs glibc {build.glibc}{', though its tag does not say so' if untagged else ''}, "
        f"so it will fail to load with glibc {glibc}.",
        package=build.name,
        fix=f"use a build of {build.name} for glibc {glibc}, or a system with glibc {build.glibc}",
    )


def _source_build(build: Build, row: PackageRow) -> Iterator[Finding]:
    recipe, built_for = row.build, build.built_for
    if recipe is None or built_for is None or built_for.torch is None:
        return
    # A checkout may have mended what its version number suggests.
    is_release = build.artifact is None or build.artifact.source == "index"
    torch, cuda = built_for.torch, built_for.cuda
    if recipe.min_torch and Version(torch.base_version) < recipe.min_torch:
        yield Finding(
            "torch-mismatch",
            f"{build} supports torch from {recipe.min_torch}, so a build against torch {torch} is unsupported.",
            package=build.name,
            fix=f'pip install "torch>={recipe.min_torch}"  # or use an older {build.name}',
        )
    if recipe.torch and not recipe.torch.contains(torch.base_version):
        reason = f": {recipe.torch_reason}" if recipe.torch_reason else ""
        yield Finding(
            "torch-mismatch",
            f"{build} compiles only against torch{recipe.torch}, not {torch}{reason}.",
            severity="error" if is_release else "warning",
            package=build.name,
            fix=f'pip install "torch{recipe.torch}"',
        )
    if recipe.min_nvcc and cuda and cuda.major < recipe.min_nvcc.major:
        yield Finding(
            "toolkit-mismatch",
            f"{build} needs nvcc {recipe.min_nvcc} or newer, and torch {torch} takes only nvcc {cuda.major}.",
            package=build.name,
            fix=f"use a torch built for CUDA {recipe.min_nvcc} or newer",
        )
    if not recipe.sdist_compiles and is_release:
        github = row.releases.github if row.releases else None
        yield Finding(
            "unbuildable",
            f"The sdist of {build} lacks its CUDA sources, so it cannot be compiled.",
            package=build.name,
            fix=f'pip install --no-build-isolation "{build.name} @ git+https://github.com/{github}@v{build.version}"'
            if github
            else f"use another version of {build.name}",
        )


def _uncatalogued(torch: TorchBuild) -> Finding:
    if torch.kind == "vendor":
        message = f"{torch} is a build that the catalogue does not know, so only what could be read of it is judged."
        fix = "inside its image: lockgen catalogue record-image REFERENCE"
    else:
        cuda = "no CUDA" if torch.accelerator == CPU else f"CUDA {torch.cuda}" if torch.cuda else "no known CUDA"
        message = (
            f"This {torch} is not among the builds that the catalogue has measured, so it is judged from its "
            f"name and index metadata ({cuda}). Its C++ ABI is assumed, and its GPU architectures are unchecked."
        )
        fix = "upgrade lockgen, or add a [[torch]] row to your own catalogue"
    return Finding("uncatalogued-torch", message, severity="warning", package="torch", fix=fix)


def _listed(gpus: Iterable[Gpu]) -> str:
    return " or ".join(map(str, gpus))
