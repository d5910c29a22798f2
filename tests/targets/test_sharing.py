"""Sharing versions, against targets that can each take a known set of them."""

import random

from packaging.version import Version

from lockgen.model.build import Build
from lockgen.model.stack import Stack
from lockgen.model.target import Target
from lockgen.solver.locking.sharing import Sharing
from lockgen.solver.options import Solution

VERSIONS = [Version(str(number)) for number in range(1, 6)]


def share(allowed, before=None, fixed=(), sources=()):
    """`allowed` has, for each target and package, the versions that it can take. Also returns who was solved."""
    before = {name: Stack(Build(*each) for each in held.items()) for name, held in (before or {}).items()}
    solved = []

    def choose(target, package, shared, ceilings):
        can, was = allowed[target][package], before.get(target, {}).get(package)
        if package in ceilings:
            return max([each for each in can if each <= ceilings[package]] or can)
        wanted = shared.get(package) or (was and was.version)
        return wanted if wanted in can else max(can)

    def solve(target, shared, ceilings):
        solved.append(target)
        stack = Stack(Build(package, choose(target, package, shared, ceilings)) for package in allowed[target])
        return Solution(stack, tuple(stack), {})

    targets = dict.fromkeys(allowed, Target(Version("3.12")))
    sharing = Sharing(solve, lambda target, build: (target, build.version) in sources, targets, before, fixed, ())
    stacks = {name: solution.stack for name, solution in sharing.run().items()}
    return {name: {each.name: each.version for each in stack.values()} for name, stack in stacks.items()}, solved


def test_the_newest_version_that_all_can_take_is_shared():
    for seed in range(300):
        pick = random.Random(seed)
        allowed = {target: {name: pick.sample(VERSIONS, pick.randint(2, 5)) for name in "xy"} for target in "abc"}
        chosen, _ = share(allowed)
        for name in "xy":
            assert all(chosen[target][name] in allowed[target][name] for target in allowed), seed
            if common := set.intersection(*({*each[name]} for each in allowed.values())):
                assert {each[name] for each in chosen.values()} == {max(common)}, seed


def test_targets_that_agree_are_solved_once_each():
    assert share({"a": {"x": VERSIONS[:3]}, "b": {"x": VERSIONS}, "c": {"x": VERSIONS}})[1] == ["a", "b", "c"]


def test_no_target_gives_up_a_wheel_to_share():
    chosen, _ = share({"a": {"x": VERSIONS[:1]}, "b": {"x": VERSIONS}}, sources=[("b", VERSIONS[0])])
    assert chosen["b"] == {"x": VERSIONS[-1]}


def test_what_was_locked_moves_only_when_another_target_has_to():
    one, two, three, *_ = VERSIONS
    before = {"a": {"x": three, "y": one}, "b": {"x": three, "y": two}}
    allowed = {"a": {"x": VERSIONS, "y": VERSIONS}, "b": {"x": [one, two], "y": VERSIONS}}
    assert share(allowed, before)[0] == {"a": {"x": two, "y": one}, "b": {"x": two, "y": two}}
    assert share(allowed, before, fixed=["a"]) == ({"b": {"x": two, "y": two}}, ["b"])
