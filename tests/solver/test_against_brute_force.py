"""On random universes, the solver finds a stack exactly when trying every combination does."""

import itertools
import os
import random

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from lockgen.model.build import Artifact, Build
from lockgen.model.errors import Refusal
from lockgen.model.origin import FromIndex
from lockgen.model.problem import errors_in
from lockgen.model.spec import Spec
from lockgen.model.stack import Stack
from lockgen.model.target import Gpu, Target
from lockgen.rules.audit import audit
from lockgen.solver.options import Options
from lockgen.solver.solve import solve
from tests.support.wheels import LINUX

TARGET = Target(Version("3.11"), glibc=Version("2.28"), driver=Version("550"), gpus=(Gpu("H100", 90),))
TORCHES = ["2.4.0", "2.5.1", "2.6.0"]
PLAIN = ["app", "models", "arrays"]
SEEDS = range(int(os.environ.get("SOLVER_SEEDS", "40")))


def random_universe(rng):
    def limit(name):
        version = rng.choice(TORCHES if name == "torch" else "123")
        return name + rng.choice(["", "", f"=={version}", f">={version}", f"<={version}", f"!={version}"])

    def needs(names):
        return [limit(name) for name in names if rng.random() < 0.4]

    def torch():
        cuda, archs = rng.choice(["12.4"] * 4 + ["13.0"]), rng.choice([[80, 90]] * 5 + [[80]])
        return {"cuda": cuda, "cxx11_abi": rng.random() < 0.25, "gpu_archs": archs}

    labels = itertools.product("123", TORCHES, ["FALSE", "TRUE"])
    wheels = [
        {"is": f"{version}+cu12torch{torch[:3]}cxx11abi{abi}", "glibc": rng.choice(["2.17"] * 4 + ["2.32"])}
        for version, torch, abi in labels
        if rng.random() < 0.4 or (version, torch, abi) == ("1", "2.4.0", "FALSE")
    ]
    pairs = [("server", "models"), ("models", "torch"), ("torch", "arrays"), ("app", "arrays")]
    bounds = [
        {"package": one, "versions": limit(one)[len(one) :] or ">0", "dependency": other, "requires": requires}
        for one, other in pairs
        if rng.random() < 0.5 and (requires := limit(other)[len(other) :])
    ]
    lower = {"app": ["server", "kernels", "torch", "models", "arrays"], "models": ["torch", "arrays"], "arrays": []}
    described = {
        "torch": {version: torch() for version in TORCHES},
        "binary": {f"server {v}": [f"torch=={rng.choice(TORCHES)}", *needs(["kernels", *PLAIN[1:]])] for v in "123"},
        "pure": {f"{name} {version}": needs(lower[name]) for name in PLAIN for version in "123"},
        "wheels": {"kernels": wheels},
        "catalogue": {"bound": bounds},
    }
    return described, [limit(name) for name in rng.sample(["torch", "server", "kernels", *PLAIN], rng.randint(1, 4))]


def every_build(described, catalogue):
    builds = {
        "kernels": [Build(**vars(b) | {"requires": ("torch",)}) for b in catalogue.release_wheels("kernels", TARGET)]
    }
    releases = [(f"torch {version}", [], LINUX) for version in TORCHES]
    releases += [(release, requires, LINUX) for release, requires in described["binary"].items()]
    releases += [(release, requires, "py3-none-any") for release, requires in described["pure"].items()]
    for release, requires, tag in releases:
        name, version = release.split()
        artifact = Artifact(FromIndex(), f"{name}-{version}-{tag}.whl")
        build = catalogue.describe(name, Version(version), artifact=artifact, requires=requires)
        builds.setdefault(name, []).append(build)
    return builds


def sound_stacks(wanted, builds, catalogue, chosen=()):
    """Every way to meet the requirements, kept if it passes `audit`."""
    chosen = dict(chosen)
    if not wanted:
        if not errors_in(audit(Stack(chosen.values()), TARGET, catalogue)):
            yield chosen
        return
    first, rest = Requirement(wanted[0]), wanted[1:]
    for build in [chosen[first.name]] if first.name in chosen else builds[first.name]:
        if build.version in first.specifier:
            further = [] if first.name in chosen else build.requires
            yield from sound_stacks([*rest, *further], builds, catalogue, chosen | {first.name: build})


@pytest.mark.parametrize("seed", SEEDS)
def test_a_stack_is_found_exactly_when_one_exists(seed, universe, session):
    described, wanted = random_universe(random.Random(seed))
    universe.load(described)
    catalogue = session.catalogue
    possible = list(sound_stacks(wanted, every_build(described, catalogue), catalogue))
    try:
        stack = solve(session, Spec(TARGET, tuple(map(Requirement, wanted))), Options(no_build=True)).stack
    except Refusal as refusal:
        assert possible == [], refusal
        return
    assert errors_in(audit(stack, TARGET, catalogue)) == []
    files = [{name: build.filename for name, build in each.items()} for each in (stack, *possible)]
    assert files[0] in files[1:]
    first = Requirement(wanted[0]).name
    assert stack[first].version == max(each[first].version for each in possible)
