"""Steps that pip or uv refuses before it resolves anything."""

import re
from collections.abc import Iterator

from packaging.utils import canonicalize_name
from packaging.version import Version

from lockgen.catalogue.plan_rows import SystemRow
from lockgen.model.markers import applies, parse_requirement
from lockgen.model.problem import Code, Problem
from lockgen.plans.read.pip_options import lifetime_in_pip, takes
from lockgen.plans.read.pip_request import PipRequest
from lockgen.plans.replay.environment import PlanEnvironment, Step, StepFailure
from lockgen.plans.replay.machine import SYSTEM, SimulatedMachine
from lockgen.plans.words import Word, is_known, shown

_DISTRIBUTION = re.compile(r"(^|/)(ubuntu|debian|cuda(gl)?):")
_OTHER_PIP = re.compile(
    r"get-pip|conda|mamba|pyenv|asdf|\bmise\b|altinstall|Python-[3$]|uv python|deadsnakes|alternatives"
)
_LIFTS_THE_GUARD = re.compile(r"EXTERNALLY|break.system.packages *=")
_HOLDS_NO_PIP = re.compile(r"/(usr/(local/)?)?s?bin/?|.*(cuda|nvidia|\.local|\.cargo).*|")
_ONLY_DEPS_EXCLUDES = ("no-deps", "requirement", "requirements-from-script")

Refused = tuple[Word, str, str]
"""Where, why, and the fix."""


def is_refused(world: SimulatedMachine, environment: PlanEnvironment, request: PipRequest, verb: str) -> bool:
    """If so, the failure is recorded."""
    refusals = (
        *_for_options(world, environment, request, verb),
        *_for_the_system(world, environment, request),
        *(_for_hashes(environment, request) if verb != "uninstall" else ()),
    )
    step = Step(request.command, request.tool, number=world.log.installs)
    named = (parse_requirement(item.word.text) for item in request.items)
    package = next((canonicalize_name(each.name) for each in named if each), None)
    for word, message, fix in refusals[:1]:
        problem = Problem.plain(Code.INSTALL_FAILED, shown(message), package=package, fix=fix)
        environment.failures.append(StepFailure(problem, step, word))
    return bool(refusals)


def pip_version(world: SimulatedMachine, environment: PlanEnvironment) -> Version | None:
    """Where the plan installs one, or takes a Linux distribution's."""
    if "pip" in environment.packages:
        return environment.packages["pip"].build.version
    system = _distribution(world, environment)
    return system.pip if system else None


def _distribution(world: SimulatedMachine, environment: PlanEnvironment) -> SystemRow | None:
    """The one whose own Python this surely is."""
    image = world.system_cuda.image.lower()
    if environment is not world.environments.get(SYSTEM) or environment.unknown_contents:
        return None
    if not _DISTRIBUTION.search(image) or any(map(_OTHER_PIP.search, world.workspace.disk.texts.values())):
        return None
    row = next((row for row in world.session.catalogue.systems if any(tag in image for tag in row.tags)), None)
    return row if row and row.python == Version(environment.target.python_minor) and not world.log.unread else None


def _for_options(
    world: SimulatedMachine, environment: PlanEnvironment, request: PipRequest, verb: str
) -> Iterator[Refused]:
    tool = request.tool
    program = f"`{'uv pip' if tool == 'uv' else 'pip'} {verb}`"
    for name, word in request.typed.items():
        if not takes(tool, verb, name):
            yield word, f"{program} has no option --{name}, so this step fails", "leave it out"
        elif tool == "pip":
            yield from _for_its_age(world, environment, request, name, word)
    if request.has("only-deps") and (
        other := next((each for each in _ONLY_DEPS_EXCLUDES if each in request.typed), "")
    ):
        yield request.typed[other], f"pip refuses --only-deps together with --{other}", "split the step in two"


def _for_its_age(
    world: SimulatedMachine, environment: PlanEnvironment, request: PipRequest, name: str, word: Word
) -> Iterator[Refused]:
    since, until = lifetime_in_pip(name)
    pip = pip_version(world, environment) if since or until else None
    if pip and since and pip < since and _has_usual_path(request):
        fix = f'leave it out, or run `pip install "pip>={since}"` first'
        yield word, f"pip {pip} has no option --{name}, which came with {since}, so this step fails", fix
    elif until and pip is None and (environment.old_pip or environment.unknown_contents):
        world.log.assume(f"The pip of {word.place} is older than {until}, which dropped --{name}.")
    elif until and (pip is None or pip >= until):
        which = f"pip {pip}" if pip else "the newest pip of the day"
        instead = "leave it out" if name.startswith("no-") else "pass it with --config-settings"
        fix = f'{instead}, or run `pip install "pip<{until}"` first'
        yield word, f"{which} has no option --{name}, which {until} dropped, so this step fails", fix


def _has_usual_path(request: PipRequest) -> bool:
    return all(
        _HOLDS_NO_PIP.fullmatch(each) for each in request.command.env.get("PATH", "").split(":") if is_known(each)
    )


def _for_the_system(world: SimulatedMachine, environment: PlanEnvironment, request: PipRequest) -> Iterator[Refused]:
    """PEP 668."""
    # A plan that is only a list of requirements does not say where they go, and `setup.py install` has no such guard.
    if not request.command.source or "setup.py" in request.command.source:
        return
    if request.has("break-system-packages") or (request.tool == "uv" and not request.has("system")):
        return
    system = _distribution(world, environment)
    if not (system and system.externally_managed and _has_usual_path(request)):
        return
    if not any(map(_LIFTS_THE_GUARD.search, world.workspace.disk.texts.values())):
        message = f"the Python of {system.name} {system.release} is externally managed, so {request.tool} refuses this"
        yield request.command.words[0], message, "install into a virtual environment, or pass --break-system-packages"


def _for_hashes(environment: PlanEnvironment, request: PipRequest) -> Iterator[Refused]:
    """One hash makes pip ask for all. What is installed already needs none."""
    is_implied = request.tool == "pip" and request.hashed and not request.has("no-require-hashes")
    if not (request.has("require-hashes") or is_implied) or environment.unknown_contents:
        return
    if request.has_made_text or any(item.word.text in request.hashed for item in request.constraints):
        return
    for word in (item.word for item in request.items):
        named = parse_requirement(word.text)
        if word.text in request.hashed or "#sha256=" in word.text or named is None:
            continue
        if applies(named, environment.target) and not environment.has(canonicalize_name(named.name)):
            why = "--require-hashes is set" if request.has("require-hashes") else "another requirement has one"
            fix = "write the file with `uv pip compile --generate-hashes`, or do without hashes"
            yield word, f"{named.name} has no hash, though {why}, so this step fails", fix
            return
