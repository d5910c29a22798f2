from pathlib import Path

import pytest
import tomli

from lockgen.formats.hints import parse_hints
from lockgen.formats.values import parse_as_of
from lockgen.model.errors import LockgenError
from lockgen.model.report import Report
from lockgen.report.findings import findings_of
from lockgen.solver.options import Options
from lockgen.solver.request import solve_requirements

FILE = tomli.loads((Path(__file__).parent / "scenarios.toml").read_text())


def merged(world, more):
    if isinstance(world, list):
        return world + more
    return world | {key: merged(world[key], value) if key in world else value for key, value in more.items()}


@pytest.mark.parametrize("name", FILE["scenario"])
def test_scenario(name, universe, session):
    scenario = FILE["scenario"][name]
    universe.load(merged(FILE["world"], scenario.get("universe", {})))
    hints = parse_hints(session.catalogue, "3.11", ["H100"], "550", "2.35")
    as_of = parse_as_of(scenario["as_of"]) if "as_of" in scenario else None
    options = Options(scenario.get("no_build", False), frozenset(scenario.get("build", ())))

    if "refused" in scenario:
        with pytest.raises(LockgenError) as refusal:
            solve_requirements(session, scenario["requires"], hints, as_of, options, with_sources=False)
        findings = findings_of(Report(refusal.value.problems))
        assert findings[0].code == scenario["refused"]
        assert findings[0].fix
    else:
        report = solve_requirements(session, scenario["requires"], hints, as_of, options, with_sources=False)
        findings = findings_of(report)
        wanted = scenario.get("versions", {})
        assert {name: str(report.stack[name].version) for name in wanted} == wanted
        for name, part in scenario.get("files", {}).items():
            assert part in report.stack[name].filename
        assert report.status == 0
    text = " ".join(f"{finding.message} {finding.fix}" for finding in findings)
    assert [part for part in scenario.get("says", ()) if part not in text] == [], text
