"""The wording of `model/causes/targets.py`."""

from collections.abc import Mapping

from lockgen.model.causes.targets import NotShared, OtherProcessor, TakenToShare
from lockgen.report.wording import Wording, count, listed


def word(cause: TakenToShare | NotShared | OtherProcessor) -> Wording:
    match cause:
        case OtherProcessor(gpu, its_platform, platform):
            advice = f'give the {gpu.name} a target of its own, with platform = "{its_platform}"'
            return Wording(f"a {gpu.name} is always {its_platform}, and cannot run these {platform} builds", advice)
        case TakenToShare(release, later, lowered, others):
            aim = f"to share it with {listed(others)}" if others else "the newest that suits them all"
            return Wording(f"{release} is locked for {listed(lowered)} in place of {later}, {aim}")
        case NotShared(versions, kept):
            lines = tuple(f"{package} is {_by_version(held)}" for package, held in versions.items())
            reason = f"; what was locked for {listed(kept)} is left alone" if kept else ""
            if len(lines) == 1:
                return Wording(f"the targets differ: {lines[0]}{reason}")
            return Wording(f"the targets differ in {count(len(lines), 'further package')}{reason}", detail=lines)


def _by_version(held: Mapping[str, str]) -> str:
    targets = {version: [name for name in held if held[name] == version] for version in held.values()}
    return ", but ".join(f"{version} for {listed(names)}" for version, names in targets.items())
