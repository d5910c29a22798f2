"""No damaged dump, notebook or report of a machine gives a traceback. DAMAGES=500 widens the search."""

import json
import random
import traceback
from pathlib import Path

import pytest

from lockgen.formats.new_spec import described_machine
from lockgen.model.errors import LockgenError, Unreachable
from lockgen.plans.importing.convert import ImportOptions, import_plan
from lockgen.plans.importing.settling import Settler
from lockgen.plans.plan import PlanOptions
from lockgen.report.findings import findings_of
from tests.formats.test_names import CSV, TABLE
from tests.plans.conftest import HINTS
from tests.plans.test_damaged_projects import DAMAGES, mangled, swapped
from tests.rocm.test_rocm_machine import amd_smi, rocminfo

DUMPS = {
    "requirements.txt": "einops @ file:///croot/einops_1/work\nnvidia-nccl-cu12==2.21.5\nsetuptools==70.0\n"
    "torch==2.5.1+cu124\ntorchvision==0.20.1\ntriton==3.1.0\npywin32==306\ntrainer==1.0\nwheel==1.0\nninja==1.0\n",
    "environment.yml": "name: e\nchannels:\n  - pytorch\n  - defaults\ndependencies:\n  - _libgcc_mutex=0.1=main\n"
    "  - python=3.11.4=h955ad1f_0\n  - pytorch=2.5.1=py3.11_cuda12.4_cudnn9_0\n  - pytorch-cuda=12.4=hc786d27_7\n"
    "  - einops=1.0=py311h06a4308_0\n  - pip:\n      - trainer==1.0\nprefix: /home/a/envs/e\n",
    "spec-file.txt": "# platform: linux-64\n_libgcc_mutex=0.1=main\npython=3.11.4=h955ad1f_0\n"
    "pytorch=2.5.1=py3.11_cuda12.4_cudnn9_0\ncudatoolkit=11.6=h1\ntrainer=1.0=pypi_0\n",
}
CELLS = ["V = '1'\n", "if V:\n", "    !pip install a=={V} $V\n", "%env A=1\n", "os.system('pip install b')\n"]
NOTEBOOK = {
    "nbformat": 4,
    "cells": [{"cell_type": "code", "source": CELLS}, {"cell_type": "code", "source": "%%bash\npip install c"}],
}


def damaged(text, rng, times=1):
    for _ in range(DAMAGES * times):
        changed = mangled(text, rng)
        yield mangled(changed, rng) if changed and rng.random() < 0.5 else changed


def assert_no_traceback(read, texts):
    crashes = {}
    for text in texts:
        try:
            read(text)
        except LockgenError as error:
            assert str(error)
        except Exception as error:
            frames = [each for each in traceback.extract_tb(error.__traceback__) if "/lockgen/" in each.filename]
            crashes.setdefault(f"{frames[-1].filename}:{frames[-1].lineno}", f"{error!r} from {text!r}")
    assert not crashes, "\n".join(f"{place}: {error}" for place, error in crashes.items())


@pytest.mark.parametrize("name", DUMPS)
def test_a_dump(name, stack, session, monkeypatch):
    def unlocked(self, draft):
        raise Unreachable("only the reading is at issue")

    monkeypatch.setattr(Settler, "lock", unlocked)
    numbers = iter(range(10**6))

    def read(text):
        Path(name).write_text(text)
        options = PlanOptions(HINTS, import_check=False)
        report = import_plan(session, Path(name), f"e{next(numbers)}", options, ImportOptions(relax=True))
        findings_of(report)
        return Path(report.data["file"]).read_text()

    assert "trainer" in read(DUMPS[name])
    assert_no_traceback(read, damaged(DUMPS[name], random.Random(name)))


def test_a_notebook(checked, requests):
    rng = random.Random(0)
    cells = ({"cells": [{"cell_type": "code", "source": text}]} for text in damaged("".join(CELLS), rng, 5))
    texts = [*map(json.dumps, (*swapped(NOTEBOOK), *cells)), *damaged(json.dumps(NOTEBOOK), rng)]
    assert_no_traceback(lambda text: findings_of(checked(text, "a.ipynb")), texts)
    assert requests


@pytest.mark.parametrize("text", [CSV, TABLE, rocminfo(("gfx942", "AMD Instinct MI300X")), amd_smi("MI210", "gfx90a")])
def test_a_report_of_a_machine(text, session):
    def read(each):
        return described_machine(each, "node.txt", session.catalogue)

    assert read(text).gpus
    assert_no_traceback(read, ["", *damaged(text, random.Random(0), 10)])
