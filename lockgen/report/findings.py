"""A problem and its fixes, as the user reads them."""

from packaging.requirements import Requirement

from lockgen.model.finding import Finding
from lockgen.model.fixes import (
    Advice,
    ChangeProject,
    Fix,
    KeepOne,
    Patch,
    Rebuild,
    Reconfigure,
    Reinstall,
    Remove,
    Require,
    RunCommand,
    UpgradeDriver,
    UseCompat,
    UseImage,
    UseWheel,
)
from lockgen.model.origin import PYTORCH_INDEX_URL
from lockgen.model.problem import Problem
from lockgen.model.report import Report, Style
from lockgen.model.urls import MASK
from lockgen.report.project_commands import project_commands
from lockgen.report.wording import listed, version_range, wording_of

REBUILD_FLAGS = "--force-reinstall --no-deps --no-cache-dir --no-build-isolation"
_SETTINGS = {
    "python": "use Python {}",
    "glibc": "run on a system with glibc {}",
    "base": "leave out the base image, and lockgen brings a torch that fits",
    "as-of": "move as-of to {} or later",
    "build": "leave out --build",
    "no-build": "leave out --no-build",
}


def findings_of(report: Report) -> tuple[Finding, ...]:
    return tuple(render(problem, report.style) for problem in report.problems)


def render(problem: Problem, style: Style = "pip") -> Finding:
    message, advice, detail = wording_of(problem.cause)
    # A comment between commands keeps each line fit to paste.
    prose = style == "spec" and not any(isinstance(each, RunCommand) for each in problem.fixes)
    fix = ("\nor " if prose else "\n# or\n").join(word_fix(each, style) for each in problem.fixes)
    return Finding(
        code=problem.code.value,
        message=message,
        severity=problem.severity,
        package=problem.package,
        fix=fix or advice,
        file=problem.file,
        line=problem.line,
        detail=problem.detail or detail,
    )


def word_fix(fix: Fix, style: Style, install: str = "pip install") -> str:
    pip = style != "spec"
    match fix:
        case Require(requirements, index, replacing, compiling, lowering):
            quoted = " ".join(_quoted(each) for each in requirements)
            source = f"{' --index-url' if pip else ', from'} {PYTORCH_INDEX_URL}/{index.variant}"
            quoted += source if index.variant else ""
            if pip and replacing and replacing.name != requirements[0].name:
                return f"{_uninstall(install, replacing.name)} && {install} {quoted}"
            cost = f"this takes {listed(f'{name} back to {version}' for name, version in lowering)}" if lowering else ""
            if pip:
                return f"{install} {quoted}" + (cost and f"   # {cost}")
            quoted += f" in place of {replacing}" if replacing else ""
            return (
                f"require {quoted}" + (f", and {compiling} is compiled" if compiling else "") + (cost and f"; {cost}")
            )
        case UseWheel(package, url):
            return f'{install} --force-reinstall --no-deps "{url}"' if pip else f'require "{package} @ {url}"'
        case Rebuild(requirement, env) if pip:
            variables = "".join(f"{name}={value} " for name, value in env.items())
            checkout = f".   # in the source of {requirement.name}, after deleting its build folder"
            return f"{variables}{install} {REBUILD_FLAGS} {checkout if fix.in_checkout else _quoted(requirement)}"
        case Rebuild(requirement):
            return f"require {_quoted(requirement)}, and pass --build {requirement.name}"
        case Reinstall(requirement, with_dependencies):
            return f"{install} --force-reinstall {'' if with_dependencies else '--no-deps '}{_quoted(requirement)}"
        case Remove(packages):
            return f"pip uninstall -y {' '.join(packages)}" if pip else f"leave out {listed(packages)}"
        case KeepOne(kept, removed):
            return f"{_uninstall(install, removed)} && {install} --force-reinstall --no-deps {kept}"
        case UseImage(reference):
            return f"use the image {reference}"
        case UpgradeDriver(version):
            return f"upgrade the NVIDIA driver to {version} or newer"
        case UseCompat(oldest, newest):
            wanted = f'"cuda-compat>={oldest},<{newest.major}.{newest.minor + 1}"'
            if pip:
                use = 'export LD_LIBRARY_PATH="{}${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}"'.format
                package = f"cuda-compat-{oldest.major}-{oldest.minor}"
                return (
                    f"conda install -c conda-forge {wanted} && {use('$CONDA_PREFIX/cuda-compat')}\n"
                    "# or, with NVIDIA's repository\n"
                    f"apt install {package} && {use(f'/usr/local/cuda-{oldest}/compat')}"
                )
            return f"add {wanted}, NVIDIA's forward-compatibility package, to the spec's [conda] requires"
        case Reconfigure(setting, value):
            return _SETTINGS[setting].format(value)
        case RunCommand(command, comment):
            return f"{command}   # {comment}" if comment else command
        case Patch(diff, complete, masked, then):
            verdict = "no problems found" if complete else "fixes this, but not the whole plan"
            by_hand = ("# edit by hand" + ": **** hides a possible secret" * (MASK in diff)) * masked
            lines = (f"# replayed with this change: {verdict}", diff.rstrip(), by_hand, then and f"# then run:\n{then}")
            return "\n".join(filter(None, lines))
        case ChangeProject():
            return project_commands(fix)
        case Advice(text):
            return text


def _uninstall(install: str, name: str) -> str:
    return f"{install.replace(' install', ' uninstall')} {'' if 'uv pip' in install else '-y '}{name}"


def _quoted(requirement: Requirement) -> str:
    text = str(requirement).replace(str(requirement.specifier), version_range(requirement.specifier))
    return f'"{text}"'
