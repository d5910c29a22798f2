import ast
import re
from pathlib import Path

from lockgen.diagnose.log_signs import load_signs

ROOT = Path(__file__).parents[2]
TAKING_A_CODE_FIRST = ("Finding", "Failure", "warn")


def first(node):
    return node.elts[0] if isinstance(node, ast.Tuple) and node.elts else node


def places_of_codes(node):
    if isinstance(node, ast.Call):
        if getattr(node.func, "id", getattr(node.func, "attr", None)) in TAKING_A_CODE_FIRST:
            yield from node.args[:1]
        yield from (keyword.value for keyword in node.keywords if keyword.arg == "code")
    elif isinstance(node, ast.Assign) and getattr(first(node.targets[0]), "id", None) == "code":
        yield first(node.value)


def test_the_page_lists_the_codes_of_the_source_and_no_other():
    nodes = (node for path in (ROOT / "lockgen").rglob("*.py") for node in ast.walk(ast.parse(path.read_text())))
    constants = (each for node in nodes for place in places_of_codes(node) for each in ast.walk(place))
    texts = {each.value for each in constants if isinstance(each, ast.Constant) and isinstance(each.value, str)}
    codes = {text for text in texts if re.fullmatch(r"[a-z][a-z0-9-]+", text)}
    listed = re.findall(r"^\| `([a-z0-9-]+)` \|", (ROOT / "docs/findings.md").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(codes | {sign.code for sign in load_signs().signs})
