"""The solver holds no rules and no bounds of its own."""

import pytest
from packaging.specifiers import SpecifierSet
from resolvelib import BaseReporter
from resolvelib.resolvers import Resolution

from lockgen import api
from lockgen.catalogue.catalogue import Bound
from lockgen.model.problem import Code, Message, Problem
from lockgen.rules import audit
from lockgen.solver.search.finder import CandidateFinder

H100 = api.Target(python="3.11", glibc="2.35", gpus=["H100"], driver="550")


def versions(result):
    assert result.ok, result.findings
    return {name: package.version for name, package in result.packages.items()}


@pytest.fixture
def made_up_rule(index, monkeypatch):
    """Through `audit` alone: oil 2 and water 2 do not mix."""
    index.add("app", "1", ["oil", "water"])
    for name in ("oil", "water"):
        index.add(name, "1")
        index.add(name, "2")
    real = audit.broken_bounds

    def with_rule(stack, *others):
        yield from real(stack, *others)
        if {"oil 2", "water 2"} <= set(map(str, stack.values())):
            yield Problem.of(Code.WRONG_PACKAGE, Message("They do not mix."), stack["oil"], stack["water"])

    monkeypatch.setattr(audit, "broken_bounds", with_rule)


@pytest.mark.parametrize("requires", [["app"], ["oil", "water"]])
def test_a_new_rule_steers_the_search(made_up_rule, requires):
    found = versions(api.solve(requires, H100))
    assert sorted([found["oil"], found["water"]]) == ["1", "2"]


def test_a_new_rule_refuses_under_its_own_code_with_a_fix_that_passes_it(made_up_rule):
    finding = api.solve(["oil==2", "water==2"], H100).findings[0]
    assert finding.code == "wrong-package"
    assert "They do not mix." in finding.message
    assert 'require "water==1"' in finding.fix


def test_a_bound_from_the_finder_alone_holds_a_package_back_and_says_so(world, monkeypatch):
    assert versions(api.solve(["server==2.0", "models"], H100))["models"] == "5.0"
    bound = Bound(package="server", dependency="models", requires=SpecifierSet("<5"), effect="fails", when="on import")
    monkeypatch.setattr(CandidateFinder, "bounds", lambda _, release: [bound] if release.name == "server" else [])
    result = api.solve(["server==2.0", "models"], H100)
    assert versions(result)["models"] == "4.0"
    assert any("server 2.0 fails without models<5" in finding.message for finding in result.findings)


def test_resolvelib_still_has_the_switch_that_makes_the_search_exhaustive():
    assert Resolution(None, BaseReporter())._optimistic_backjumping_ratio > 0


def test_a_warning_offers_no_fix_that_the_request_rules_out(world, catalogue_rows):
    catalogue_rows(
        '[[bound]]\npackage = "models"\nversions = ">=5"\ndependency = "torch"\nrequires = ">=2.7"\n'
        'effect = "is slow"\nwhen = "in use"\nseverity = "warning"\n'
    )
    findings = api.solve(["server==2.0", "models==5.0"], H100).findings
    assert [each.fix for each in findings if each.code == "known-conflict"] == ['require "models<5"']


def test_where_the_nearest_versions_do_not_solve_any_version_is_offered(world, index):
    index.add("app", "1", ["torch==2.5.1"])
    for version in "234":
        index.add("app", version, ["torch==2.6.0", "models==99"])
    index.add("app", "5", ["torch==2.6.0"])
    assert 'require "app" in place of app==1' in api.solve(["app==1", "torch==2.6.0"], H100).findings[0].fix
