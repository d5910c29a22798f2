import dataclasses
import venv
from datetime import date

import pytest

from lockgen import api
from tests.support.universe import TARGET as TARGET_FLAGS
from tests.support.universe import WORLD

TARGET = api.Target(python="3.11", glibc="2.35", gpus=["H100"], driver="550")


def test_solve_gives_what_the_command_prints(universe, lockgen):
    universe.load(WORLD)
    result = api.solve(["server==1.0", "kernels"], TARGET, as_of=date(2030, 1, 1))
    printed = lockgen("solve", "server==1.0", "kernels", *TARGET_FLAGS, "--json").json
    assert result.ok
    assert result.packages["kernels"].evidence == "declared"
    assert {name: api.Package(**package) for name, package in printed["packages"].items()} == result.packages
    assert [finding["message"] for finding in printed["findings"]] == [each.message for each in result.findings]


def test_a_refusal_is_a_result_and_bad_input_raises(universe):
    universe.load(WORLD)
    refused = api.solve("torch==2.8.0", TARGET)
    assert (refused.ok, refused.status, refused.findings[0].code) == (False, 1, "driver")
    with pytest.raises(api.BadInput, match="H1000"):
        api.solve(["torch"], dataclasses.replace(TARGET, gpus="H1000"))


def test_check(universe, tmp_path):
    universe.load(WORLD)
    (tmp_path / "setup.sh").write_text('pip install "$1"\n')
    assert api.check("setup.sh", TARGET, args=["server==1.0"]).packages["torch"].version == "2.5.1"
    assert api.check("setup.sh", TARGET, args=["torch==2.8.0"]).findings[0].code == "driver"


def test_doctor(tmp_path):
    venv.create(tmp_path / "env", symlinks=True)
    site = next(tmp_path.glob("env/lib/python*/site-packages"))
    (site / "leaf-1.0.dist-info").mkdir(parents=True)
    (site / "leaf-1.0.dist-info" / "METADATA").write_text("Name: leaf\nVersion: 1.0\n")
    assert api.doctor(tmp_path / "env").packages["leaf"].version == "1.0"


def test_explain():
    log = "flash_attn_2_cuda.so: undefined symbol: _ZNK3c1011StorageImpl27throw_data_ptr_access_errorEv"
    assert api.explain(log).findings[0].package == "flash-attn"
    assert api.explain("all is well").status == 3
