"""What a source build emits, and the variables that tell it to."""

from collections.abc import Iterable

from packaging.version import Version

from lockgen.catalogue.hardware import Hardware
from lockgen.catalogue.rows import BuildRow
from lockgen.model.accelerator import Arch, amd_archs, nvidia_archs
from lockgen.model.errors import BadInput, did_you_mean


def emitted_archs(row: BuildRow, devices: Iterable[Arch], cuda: Version | None, hardware: Hardware) -> tuple[Arch, ...]:
    """The code to emit for these devices; one that the source or the CUDA cannot serve is left out."""
    devices = sorted(set(devices))
    if amd_archs(devices):
        return tuple(arch for arch in devices if row.rocm_archs is None or row.rocm_elsewhere or arch in row.rocm_archs)
    if row.archs is None:
        return tuple(devices)
    possible = [arch for arch in row.archs if cuda is None or hardware.compiles(cuda, arch)]
    if not row.archs_variable:
        return tuple(possible)
    return tuple(sorted({code for device in devices if (code := hardware.code_for(device, possible, cuda))}))


def build_variables(
    name: str, row: BuildRow, devices: Iterable[Arch], disable: Iterable[str], hardware: Hardware
) -> dict[str, str]:
    env = {**row.force_compile, **row.env}
    emitted = emitted_archs(row, devices, None, hardware)
    if gfx := amd_archs(emitted):
        env["PYTORCH_ROCM_ARCH"] = ";".join(gfx)
        env |= {row.rocm_archs_variable: row.rocm_archs_separator.join(gfx)} if row.rocm_archs_variable else {}
    if row.archs_variable and (archs := nvidia_archs(emitted)):
        dot = "." if "." in row.archs_format else ""
        env[row.archs_variable] = ";".join(f"{arch // 10}{dot}{arch % 10}" for arch in archs)
    for switch in sorted(set(disable)):
        if switch not in row.disable:
            choices = f"it has {', '.join(row.disable)}" if row.disable else "it has none; set variables under env"
            raise BadInput(
                f"{name} has no switch {switch!r} to disable", fix=did_you_mean(switch, row.disable) or choices
            )
        for variable, text in row.disable[switch].items():
            env[variable] = f"{env.get(variable, '')} {text}".strip()
    return env
