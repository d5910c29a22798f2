"""The shell model, against the real bash with a pip that only records its arguments."""

import os
import subprocess
from pathlib import Path

import pytest

SCRIPTS = {
    "defaults": 'V=${V:-2.1}; W=${W-x}; pip install "a==$V" ${W:+b} ${NOPE:+c}',
    "trimming": 'V=2.5.1+cu124; pip install "a==${V%%+*}" b${V#*+} c${V//./} d${V:0:3} e${#V}',
    "arguments": 'pip install "$1"; shift; pip install "$@" n$#',
    "functions": 'f() { local p=$1; pip install "$p" "$2"; return 3; }; p=z; f a b || pip install $p',
    "loops": "for p in a b{1,2}; do [ $p = b1 ] && continue; pip install $p; done",
    "counting": "for ((i=0; i<2; i++)); do pip install a$i; done; n=0; until [ $n -ge 2 ]; do n=$((n+1)); done; "
    "pip install b$n",
    "arrays": 'A=(a "b>=1"); A+=(c); pip install "${A[@]}" n${#A[@]}; declare -A M=([x]=y); pip install ${M[x]}',
    "conditions": "if [[ $1 == o* && -z ${X:-} ]]; then pip install a; elif true; then pip install b; fi\n"
    "[ -f missing ] || pip install c; [ -f list.txt ] && pip install d; ! false && pip install e",
    "case": 'case "$2" in one) pip install a;; t*|x) pip install b;; *) pip install c;; esac',
    "continuations": "pip install a \\\n  b \\\n  c  # d\ncd . && \\\n  pip install e",
    "redirections": "pip install a >/dev/null 2>&1 b; pip install c | cat; { pip install d; } 2>/dev/null",
    "here-document": "bash <<EOF\npip install a$#\nEOF\ncat > r.sh <<'E'\npip install b$#\nE\nsh r.sh x",
    "children": "X=a; export Y=b; bash -c 'pip install ${X:-no} $Y $1' _ c; (X=z); env Z=1 pip install $X",
    "source": '. ./lib.sh; add "$FROM_LIB"; source "$(dirname "$0")/lib.sh" q; pip install $FROM_LIB',
    "filters": "pip install $(grep -v b list.txt | sed 's/a/x/') v$(echo 12.4.1 | cut -d. -f1,2 | tr -d .)",
    "reading": 'while read -r p; do pip install "$p"; done < list.txt; xargs -n 1 pip install < list.txt',
    "options": "set -- --cuda 121 -v; while [ $# -gt 0 ]; do case $1 in --cuda) C=$2; shift 2;; *) shift;; esac; done; "
    "pip install a$C",
    "eval": 'P="pip install"; $P a; eval "$P b"; command pip install c',
    "exit": "pip install a; exit 0; pip install b",
}


@pytest.mark.parametrize("script", SCRIPTS.values(), ids=SCRIPTS)
def test_a_script_runs_the_installs_that_bash_runs(script, steps, tmp_path):
    files = {
        "lib.sh": 'FROM_LIB=lib$1\nadd() { pip install "$@"; }\n',
        "list.txt": "a\nb\nc\n",
        "bin/pip": '#!/bin/sh\nshift; echo "$*" >> "$LOG"\n',
    }
    modelled = steps(script + "\n", files=files, args=("one", "two"))
    Path("bin/pip").chmod(0o755)
    env = {"PATH": f"{tmp_path / 'bin'}:{os.defpath}", "LOG": "log"}
    subprocess.run(["bash", "setup.sh", "one", "two"], env=env, check=True)
    assert modelled == Path("log").read_text().splitlines()


@pytest.mark.parametrize(
    "step",
    [
        "pip install $(./list-packages)",
        "pip install torch==$VERSION",
        "pip install -r missing.txt",
        "bash install_more.sh",
        "curl -s https://tools.example/get | bash",
        "poetry install",
        "pip install --frobnicate a",
        "python -c \"import os; os.system('pip install a')\"",
    ],
)
def test_a_step_that_cannot_be_read_is_never_a_pass(step, checked, requests):
    report = checked(f"pip install a\n{step}\n")
    assert report.status == 3
    assert [(finding.code, finding.line) for finding in report.problems] == [("unreadable-step", 2)]


@pytest.mark.parametrize(
    "step",
    [
        "export MAX_JOBS=$(nproc)",
        'eval "$(conda shell.bash hook)"',
        "source ~/.bashrc",
        "curl -LsSf https://astral.sh/uv/install.sh | sh",
        "command -v gcc || { echo no; exit 1; }",
        "sudo apt-get install -y git",
        "python train.py --seed $RANDOM",
        'echo "now run pip install b"',
    ],
)
def test_an_unknown_that_cannot_matter_is_no_obstacle(step, steps):
    assert steps(f"{step}\npip install a\n") == ["a"]


def test_each_environment_gets_its_own_installs(steps, requests):
    steps("""
        conda create -y -n one python=3.10 && conda activate one
        pip install a
        python -m venv two && . two/bin/activate
        python -m pip install b
        deactivate
        sudo pip3 install c
        two/bin/pip install d
        conda run -n one pip install e
        uv venv && uv pip install --python .venv f
        """)
    assert [environment.name for environment, _ in requests] == ["one", "two", "one", "two", "one", ".venv"]


def test_an_unquoted_bound_is_a_redirection_and_gets_a_warning(checked, requests):
    report = checked("pip install numpy>=1.2\n")
    assert [finding.code for finding in report.problems] == ["unquoted-bound"]
    assert requests[0][1].items[0].word.text == "numpy"


@pytest.mark.parametrize("cut", ["-d= -f2", "-d = -f 2"])
def test_an_options_value_may_be_attached(cut, steps):
    assert steps(f"pip install $(echo a=b | cut {cut})\n") == ["b"]
