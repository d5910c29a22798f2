import ast
import re
from pathlib import Path

from lockgen.model.problem import Code

ROOT = Path(__file__).parents[2]


def nodes(path):
    return ast.walk(ast.parse(path.read_text()))


def test_the_page_lists_every_code_and_no_other():
    listed = re.findall(r"^\| `([a-z0-9-]+)` \|", (ROOT / "docs/findings.md").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(Code)


def test_every_cause_has_its_wording():
    modules = sorted((ROOT / "lockgen/model/causes").glob("[!_]*.py"))
    assert modules
    for module in modules:
        classes = (node for node in nodes(module) if isinstance(node, ast.ClassDef))
        causes = {node.name for node in classes if "Cause" in map(ast.unparse, node.bases)}
        cases = (n for n in nodes(ROOT / "lockgen/report/causes" / module.name) if isinstance(n, ast.MatchClass))
        assert causes - {ast.unparse(case.cls).rpartition(".")[2] for case in cases} == set(), module.name
