"""The wording of what the rules find."""

from packaging.version import Version

from lockgen.model.accelerator import CPU, Cuda, Rocm, arch_name
from lockgen.model.build import Build, BuiltFor, TorchBuild
from lockgen.model.causes import rules
from lockgen.model.problem import Cause
from lockgen.model.symbols import demangle, most_telling, span
from lockgen.model.versions import is_snapshot
from lockgen.report.wording import Wording, listed, version_range, wording_of

ABI_NAMES = {True: "the C++11 ABI", False: "the old C++ ABI"}
_SYMBOLS_NAMED, _SYMBOLS_LISTED = 3, 8


def word(cause: Cause) -> Wording:
    match cause:
        case rules.OtherTorch(extension, built_for, torch):
            return Wording(_other_torch(extension, built_for, torch), f"use a build of {extension.name} for {torch}")
        case rules.OtherAbi(extension, torch, mislabelled):
            own, torchs = ABI_NAMES[not torch.cxx11_abi], ABI_NAMES[bool(torch.cxx11_abi)]
            return Wording(
                f"{extension} was compiled with {own}{', whatever its file name says,' if mislabelled else ''} and "
                f"{torch} with {torchs}, so its import will fail with an undefined symbol.",
                f"use a build of {extension.name} with {torchs}",
            )
        case rules.OtherAccelerator(extension, _, torch) if torch.accelerator == CPU:
            return Wording(
                f"{extension} needs the GPU libraries of torch, and this {torch} is a CPU-only build.",
                f"use a GPU build of torch, or leave {extension.name} out",
            )
        case rules.OtherAccelerator(extension, needed, torch) if isinstance(torch.accelerator, Rocm):
            return Wording(
                f"{extension} was built for {listed(needed, 'or') or 'CUDA'}, but {torch} was built for "
                f"{torch.accelerator}, and lacks the libraries that it links.",
                f"use a build of {extension.name} for {torch.accelerator}, or leave it out",
            )
        case rules.OtherAccelerator(extension, (Rocm() as rocm,), torch):
            return Wording(
                f"{extension} was built for {rocm}, but {torch} was built for {torch.accelerator}.",
                f"on an AMD GPU, use a ROCm build of torch; on NVIDIA's, a CUDA build of {extension.name}",
            )
        case rules.OtherAccelerator(extension, needed, torch):
            wanted = listed((f"CUDA {one.version.major}" if isinstance(one, Cuda) else one for one in needed), "or")
            runtime = (
                f" (libcudart.so.{needed[0].version.major})" if len(needed) == 1 and isinstance(needed[0], Cuda) else ""
            )
            return Wording(
                f"{extension} was built for {wanted}{runtime}, but {torch} was built for {torch.accelerator}.",
                f"use a torch for {wanted}, or a build of {extension.name} for {torch.accelerator}",
            )
        case rules.UnknownTorch(extension, torch):
            return Wording(
                f"{extension} links torch, but which torch it was built for is unknown, so it may not load on {torch}.",
                "once it is installed, run `lockgen doctor`",
            )
        case rules.NoTorch(extension):
            return Wording(f"{extension} links torch and cannot be imported without it, but there is no torch here.")
        case rules.MissingSymbols():
            return _missing_symbols(cause)
        case rules.NoBinaryForTorch(extension, torch, served):
            return Wording(
                f"{extension} has one binary for each of torch {span(served)}, and none for {torch}.",
                f"if you need its compiled part, use one of those, or a release of {extension.name} for {torch}",
            )
        case rules.SkipsBinary(extension, torch, served):
            where = f"only on torch {span(served) if served[1:] else served[0]}" if served else "on no release of torch"
            return Wording(
                f"{extension} runs on {torch}, but without its compiled kernels: it loads them {where}.",
                f"if you need them, use a release of {extension.name} for {torch}",
            )
        case rules.NoLibraryToPick():
            return _no_library_to_pick(cause)
        case rules.RunsWithoutKernels(extension, because):
            message, advice, _ = wording_of(because)
            return Wording(f"{extension.name} runs, but without its compiled kernels: {message}", advice)
        case rules.UnreadableBinary(build, path, reason):
            return Wording(f"{path} of {build} could not be read ({reason}), so it was not checked.")
        case rules.CannotUseGpus(torch, gpus):
            kind = "CPU-only" if torch.accelerator == CPU else torch.accelerator
            message = f"This {torch} is a {kind} build, so it cannot use the {listed(gpus, 'or')}."
            return Wording(message, f"use a {'ROCm' if gpus[0].is_amd else 'CUDA'} build of torch")
        case rules.CudaLacksGpus(torch, gpus, may_hold_ptx):
            return Wording(
                f"{torch} was built with CUDA {torch.cuda}, which cannot make machine code for the "
                f"{listed(gpus, 'or')}.{' It runs there only if it holds PTX.' if may_hold_ptx else ''}",
                "use a torch built with a CUDA that supports this GPU",
            )
        case rules.OldGpus(build, gpus, arch):
            return Wording(
                f"{build} needs a GPU of sm_{arch} or newer. It imports on the {listed(gpus, 'or')}, "
                "but no kernel runs.",
                f"leave {build.name} out, or use it only on GPUs of sm_{arch} or newer",
            )
        case rules.NoKernels(build, gpus, cuda):
            message = _no_kernels(build, listed(gpus, "or"), cuda)
            return Wording(message, f"use a build of {build.name} that supports this GPU")
        case rules.OldDriver(torch, needed, driver):
            return Wording(
                f"{torch} was built for CUDA {torch.cuda}, which needs driver {needed} or newer. "
                f"With driver {driver} it finds no GPU."
            )
        case rules.OldGlibc(build, glibc):
            untagged = ", though its tag does not say so" if "-linux_" in (build.filename or "") else ""
            return Wording(
                f"{build} needs glibc {build.glibc}{untagged}, so it will fail to load with glibc {glibc}.",
                f"use a build of {build.name} for glibc {glibc}, or a system with glibc {build.glibc}",
            )
        case rules.WillNotCompile(build, version, supported, why):
            reason = f": {why}" if why else ""
            return Wording(f"{build} compiles only against torch{version_range(supported)}, not {version}{reason}.")
        case rules.NeedsNewerNvcc(build, needed, cuda, nvcc):
            limit = f"this nvcc is {nvcc.version}" if nvcc else f"a torch for CUDA {cuda} takes only nvcc {cuda.major}"
            message = f"{build or 'It'} needs nvcc {needed} or newer, and {limit}."
            return Wording(message, f"use a torch and a toolkit for CUDA {needed} or newer")
        case rules.OtherNvcc(build, nvcc, cuda):
            effect = f"Compiling {build or 'an extension'} with it will fail."
            if nvcc.version.major == cuda.major:
                effect = "Compiling across minor versions mostly works, but a few packages refuse it."
            name = f"nvcc ({nvcc.path})" if nvcc.path else "nvcc"
            return Wording(
                f"{name} is CUDA {nvcc.version}, but torch was built with CUDA {cuda}. {effect}",
                f"point CUDA_HOME at a CUDA {cuda} toolkit, or let `lockgen install` or `create` compile with theirs",
            )
        case rules.NoNvcc(build):
            message = f"Compiling {build} needs nvcc, and there is none." if build else "There is no nvcc here."
            return Wording(message, "install the CUDA toolkit, or use a devel image")
        case rules.NoGpuToCompileFor():
            return Wording("it compiles CUDA kernels, and the target has no GPU.", "name the GPUs to compile for")
        case rules.NoSuitableNvcc(cuda, minimum, archs):
            newer = f", {minimum} or newer," if minimum else ""
            able = f" that can compile for {listed(f'sm_{arch}' for arch in archs)}" if archs else ""
            message = f"conda-forge has no nvcc{newer} for torch's CUDA {cuda.major}{able}."
            own = f'name a toolkit of your own: env = {{ CUDA_HOME = "/usr/local/cuda-{cuda}" }} under [build.PACKAGE]'
            return Wording(message, f"use a torch built for another CUDA, or a base image that has nvcc; or {own}")
        case rules.CompilesAtRunTime(packages, cuda, because):
            return Wording(
                f"{listed(packages)} {'compile' if packages[1:] else 'compiles'} CUDA code at run time. "
                f"{wording_of(because).message}",
                f"point CUDA_HOME at a CUDA {cuda} toolkit; `lockgen create` installs one for {packages[0]}",
            )
        case rules.IncompleteSdist(build):
            message = f"The sdist of {build} lacks its CUDA sources, so it cannot be compiled."
            return Wording(message, f"use another version of {build.name}")
        case rules.UnrelatedProject(build, note):
            message = f"The {build.name} on the package index is a placeholder or an unrelated project. {note or ''}"
            return Wording(message.strip(), "require the one that is meant, by its own name or its git URL")
        case rules.UncataloguedTorch(torch) if torch.kind == "vendor":
            return Wording(
                f"The catalogue does not know this build of {torch}, so only what could be read from it was checked.",
                "inside its image, run `lockgen catalogue record-image REFERENCE`",
            )
        case rules.UncataloguedTorch(torch):
            return Wording(
                f"The catalogue does not know this build of {torch}, so it was checked by its name and index metadata "
                f"({torch.accelerator or 'no known CUDA'}). Its C++ ABI is assumed, and its GPU support is unchecked.",
                f"upgrade lockgen, or add a [[{'variant' if isinstance(torch.accelerator, Rocm) else 'torch'}]] row "
                "to your own catalogue",
            )
        case rules.BrokenBound(build, dependency, versions, _, effect, when, symptom):
            wanted, quote = f"{dependency.name}{version_range(versions)}", f' ("{symptom}")' if symptom else ""
            unsaid = "" if build.is_from_image else ", which its metadata does not say"
            message = f"With {dependency}, {build} {effect} {when}{quote}. It needs {wanted}{unsaid}."
            return Wording(message, f"use an image with {wanted}")
    raise NotImplementedError(cause)


def _other_torch(extension: Build, built_for: BuiltFor, torch: TorchBuild) -> str:
    wanted = built_for.torch
    if wanted is None:
        return f"{extension} needs torch{built_for.torch_range}, so it is unsupported on {torch}."
    if wanted.release[:2] != torch.version.release[:2]:
        return (
            f"{extension} was built for torch {wanted}. It is unsupported on {torch}: the ABI changes with each minor."
        )
    if is_snapshot(wanted):
        kind = "nightly" if wanted.dev is not None else "vendor's"
        return f"{extension} was built on the {kind} torch {wanted}. It is unsupported on {torch}, whose ABI differs."
    kind = "a nightly" if torch.kind == "nightly" else "a vendor's own build"
    return f"{extension} was built for the torch {wanted} release. It is unsupported on {torch}, which is {kind}."


def _no_library_to_pick(cause: rules.NoLibraryToPick) -> Wording:
    build, served, torch = cause.build, cause.picks.served, cause.torch
    if cause.picks.by == "torch":
        kind, wanted = "torch", str(torch)
        lack = f"torch's exact version, and has none for {torch}, so its import will fail"
    elif isinstance(torch.accelerator, Rocm):
        kind, wanted, served = "ROCm", str(torch.accelerator), cause.picks.served_rocm or ()
        lack = f"torch's ROCm, and has none for the {wanted} of {torch}, so it cannot use the GPU"
    else:
        kind, wanted = "CUDA", f"CUDA {torch.cuda}"
        lack = f"torch's CUDA, and has none for the {wanted} of {torch}, so it cannot use the GPU"
    held = f" It has them for {kind} {listed(served)}." if served else ""
    message = f"{build} loads the library that is named for {lack}.{held}"
    return Wording(message, f"use a release of {build.name} that has one for {wanted}")


def _missing_symbols(cause: rules.MissingSymbols) -> Wording:
    extension, torch, files = cause.extension, cause.torch, dict(reversed(cause.symbols))
    shown = most_telling(files, _SYMBOLS_LISTED)
    names = ", ".join(dict.fromkeys(map(demangle, shown[:_SYMBOLS_NAMED])))
    if len(files) > _SYMBOLS_NAMED:
        names += f" and {len(files) - _SYMBOLS_NAMED} more"
    subject = f"The optional torch plug-in of {extension}" if extension.needs and extension.needs.plug_in else extension
    message = f"{subject} will fail to load on {torch}, which lacks {names}."
    advice = f"use a build of {extension.name} for {torch}"
    if cause.reason == "abi":
        own, torchs = ABI_NAMES[not torch.cxx11_abi], ABI_NAMES[bool(torch.cxx11_abi)]
        message += f" It was compiled with {own}, and this torch with {torchs}."
    elif cause.reason == "cpu-only":
        message += " It was compiled for a CUDA torch, and this one is CPU-only."
        advice = f"install a CUDA build of torch, or a CPU build of {extension.name}"
    if cause.fitting:
        message += f" The default builds of torch {span(cause.fitting)} export all that it needs."
    return Wording(message, advice, tuple(f"{files[symbol]}: undefined symbol: {symbol}" for symbol in shown))


def _no_kernels(build: Build, gpus: str, cuda: Version | None) -> str:
    if build.compiled:
        return f"{build} cannot be compiled for the {gpus}{f' with CUDA {cuda}' if cuda else ''}."
    runtime = build.torch and build.torch.accelerator
    name = f"{build.torch}{f' ({runtime})' if runtime else ''}" if build.torch else build
    held = ", ".join(map(arch_name, build.gpu_archs or ())) or "no GPU"
    return f"{name} has no kernels for the {gpus}; it was built for {held}."
