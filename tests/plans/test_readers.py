"""Each kind of plan, as people save it."""

import random
from pathlib import Path

import pytest

from lockgen.model.errors import BadInput, LockgenError
from lockgen.plans import limits

DOCKERFILE = """\
ARG BASE=ubuntu:22.04
FROM ${BASE} AS unused
RUN pip install never
FROM $BASE AS first
ARG A=1
ENV B=b
WORKDIR /app
COPY more.txt /app/r.txt
RUN --mount=type=cache,target=/c pip install a==$A \\
    # a comment inside
    $B && \\
    pip install -r r.txt
FROM first
RUN ["pip", "install", "d"]
RUN <<EOF
pip install e$B
EOF
RUN <<"EOF" bash -e
pip install f
EOF
"""
MAKEFILE = """\
PIP ?= python -m pip
V := 1
ifeq ($(V),1)
MORE = b
endif
test:
\tpip install never
install: base
\t@$(PIP) install a==$(V) \\
\t\t$(MORE)
base:
\tfor p in c; do pip install $$p; done
"""
README = """\
# Install
```bash
$ pip install a
Successfully installed a
```
```python
import a
```
1. Then:

   ```
   pip install b
   ```
## On Windows
```
pip install never
```
"""
CONDA = "name: e\ndependencies:\n  - python=3.11\n  - pip:\n    - a==1\n    - -r more.txt\n"
KINDS = {
    "setup.sh": ("set -e\nV=1\npip install a==$V \\\n\tb\n", [("a==1", 3), ("b", 4)]),
    "Dockerfile": (DOCKERFILE, [("a==1", 9), ("b", 11), ("c", 1), ("d", 14), ("eb", 16), ("f", 19)]),
    "Makefile": (MAKEFILE, [("c", 12), ("a==1", 9), ("b", 10)]),
    "README.md": (README, [("a", 3), ("b", 12)]),
    "environment.yml": (CONDA, [("a==1", 5), ("c", 1)]),
    "requirements.txt": (
        "# x\n--pre\na==1 \\\n  --config-settings=x=y\n-r more.txt\nb  # y\n",
        [("a==1", 3), ("c", 1), ("b", 6)],
    ),
}
SAVED = {
    "clean": lambda text: text,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "pasted": lambda text: text.replace("pip install", "pip\xa0install"),
    "no final newline": str.rstrip,
}


@pytest.mark.parametrize("save", SAVED)
@pytest.mark.parametrize("name", KINDS)
def test_requirements_and_their_lines(name, save, checked, requests):
    text, expected = KINDS[name]
    report = checked(SAVED[save](text), f"my project/{name}", {"my project/more.txt": SAVED[save]("c\n")})
    assert [(item.word.text, item.word.place.line) for _, each in requests for item in each.items] == expected
    warned = ["line-ends"] if name == "setup.sh" and save in ("windows", "pasted") else []
    assert [finding.code for finding in report.problems] == warned


def test_arguments_choose_values_stages_and_targets(steps):
    files = {"more.txt": "c\n"}
    assert steps(DOCKERFILE, "Dockerfile", files, build_args={"A": "2"}, make_target="first") == ["a==2 b", "c"]
    assert steps(MAKEFILE, "Makefile", make_target="test") == ["never"]


@pytest.mark.parametrize(
    ("name", "text", "line"),
    [
        ("setup.sh", "pip install a\nif true; then\n", 2),
        ("Dockerfile", "FROM ubuntu\nRUM pip install a\n", 2),
        ("environment.yml", "name: a\ndependencies: b\n", 2),
        ("requirements.txt", "a\nb=1\n", 2),
        ("requirements.txt", "-r requirements.txt\n", 1),
    ],
)
def test_a_malformed_file_is_named_with_its_line(name, text, line, checked, index):
    with pytest.raises(BadInput) as caught:
        checked(text, name)
    assert (caught.value.problems[0].file, caught.value.problems[0].line) == (name, line)


@pytest.mark.parametrize(
    "script",
    [
        "#" * (limits.FILE_BYTES + 1),
        "f() { f; }; f",
        "source setup.sh",
        "while true; do pip install a; done",
        "a=x; for i in {1..40}; do a=$a$a; done",
        "{ " * 3000 + "true" + "; }" * 3000,
    ],
    ids=["size", "recursion", "includes", "loop", "value", "nesting"],
)
def test_a_plan_past_a_limit_is_refused(script, checked, requests):
    with pytest.raises(BadInput, match=r"limit|syntax"):
        checked(script)


@pytest.mark.parametrize("name", KINDS)
def test_damaged_plans_give_a_verdict_or_a_message(name, checked, requests):
    pieces = [*"\"'`$(){}[]<>|&;#\\=:-*\n\t \0é", "$(", "${", "<<E\n", "if ", "fi", "FROM ", "pip ", "conda "]
    rng, outcomes = random.Random(name), set()
    Path("more.txt").write_text("c\n")
    for _ in range(120):
        text = KINDS[name][0]
        for _ in range(rng.randint(1, 4)):
            at = rng.randrange(len(text))
            text = text[:at] + rng.choice(pieces) + text[at + rng.randint(0, 3) :]
        try:
            outcomes.add(checked(text, name).status)
        except LockgenError as error:
            outcomes.add(error.status)
    assert {0} < outcomes <= {0, 2, 3}
