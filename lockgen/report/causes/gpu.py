"""The wording of what is found in GPU code and the driver."""

from lockgen.model.accelerator import nvidia_archs
from lockgen.model.causes import gpu
from lockgen.model.problem import Cause
from lockgen.report.wording import Wording, listed


def word(cause: Cause) -> Wording:
    match cause:
        case gpu.NoCodeForGpus(build, gpus, held):
            codes = ", ".join(dict.fromkeys(map(str, sorted(held, key=lambda code: (code.arch, str(code))))))
            archs = ";".join(dict.fromkeys(f"{sm // 10}.{sm % 10}" for sm in nvidia_archs(each.arch for each in gpus)))
            how = f' with TORCH_CUDA_ARCH_LIST="{archs}"' if build.built_for or build.torch else " for it"
            return Wording(
                f"{build} has no kernels for the {listed(gpus, 'or')}; its binaries hold code for {codes}.",
                f"use a build of {build.name} that supports this GPU, or compile it{how}",
            )
        case gpu.NewPtx(build, gpus, cuda, needed, driver, in_part, files):
            return Wording(
                f"For the {listed(gpus)}, {build} has {'some' if in_part else 'its'} kernels only as PTX from CUDA "
                f"{cuda}, which needs driver {needed} or newer. With driver {driver}, "
                f"{'code that calls one of them fails' if in_part else 'they fail'} "
                '("the provided PTX was compiled with an unsupported toolchain").',
                detail=files,
            )
        case gpu.OldPtxas(build, gpus, ptxas, needed, _):
            return Wording(
                f"{build} compiles its kernels with the ptxas of CUDA {ptxas}, and the {listed(gpus)} needs that of "
                f"{needed} or newer. Its kernels fail there, and so does torch.compile.",
                f"use a newer {build.name}, with the torch that goes with it",
            )
        case gpu.CompilerLacksGpus(build, gpus):
            return Wording(
                f"{build} cannot compile matrix or attention kernels for the {listed(gpus, 'or')}, with any ptxas.",
                f"use a newer {build.name}, with the torch that goes with it",
            )
        case gpu.RunsThroughCompat(cuda, driver, image):
            how = f"{image} turns on as it starts" if image else "has to be on the library path"
            return Wording(
                f"CUDA {cuda} runs on driver {driver} only through NVIDIA's forward-compatibility package, "
                f"which {how}. That works on data-centre GPUs alone."
            )
        case gpu.WrongCompat(library, driver, gpus):
            effect = f"NVIDIA does not support that on the {listed(gpus, 'or')}, so CUDA may fail (error 803 or 804)"
            if library.driver < driver:
                effect = "CUDA fails to start with a library that is older than the driver (error 803)"
            return Wording(
                f"The libcuda in {library.folder} is that of driver {library.driver}, and driver {driver} is running. "
                f"{effect}.",
                f"take {library.folder} off the library path",
            )
    raise NotImplementedError(cause)
