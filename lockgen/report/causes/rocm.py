"""The wording of what is found on AMD's GPUs and with ROCm."""

from lockgen.model.causes import rocm
from lockgen.model.problem import Cause
from lockgen.report.wording import Wording, listed


def word(cause: Cause) -> Wording:
    match cause:
        case rocm.ForOtherMaker(build, gpus):
            own, wanted = ("CUDA", "ROCm") if gpus[0].is_amd else ("ROCm", "CUDA")
            return Wording(
                f"{build} was built for {own}, so it cannot use the {listed(gpus, 'or')}.",
                f"use a {wanted} build of it, or leave {build.name} out",
            )
        case rocm.DoubtfulGfx(torch, gpus):
            return Wording(
                f"Whether {torch} has kernels for the {listed(gpus, 'or')} is unknown.",
                "once it is installed, run `lockgen verify --gpu-test`, or print torch.cuda.get_arch_list()",
            )
        case rocm.CudaOnlySource(build):
            return Wording(
                f"{build} compiles only with nvcc, so it cannot be built for a ROCm torch.",
                f"use a release or a fork of {build.name} that supports ROCm, or leave it out",
            )
        case rocm.OtherKernels(build, gpus, archs, setting):
            return Wording(
                f"{build} compiles its kernels for {listed(archs)} alone. For the {listed(gpus)} it builds and runs "
                f"only with {setting}.",
                f"set that both to build it (under env in [build.{build.name}]) and to run it",
            )
        case rocm.NoSystemRocm(build, needed, found):
            wanted = f"ROCm {needed.major}.{needed.minor}" if needed else "ROCm"
            return Wording(
                f"Compiling {build} needs the hipcc of {wanted}, as its torch has, and "
                f"{f'this machine has {found}' if found else 'there is none here'}. lockgen does not install ROCm.",
                f"install {wanted} with its headers, or load its module, and point ROCM_PATH at it",
            )
    raise NotImplementedError(cause)
