"""Torches that the shipped index of symbols lacks, each of which costs a whole download."""

import re
from datetime import date

from tests.support.elves import ALWAYS, extension, library, torch_files
from tests.support.universe import TARGET
from tests.support.wheels import LINUX


def test_an_old_extension_does_not_have_every_torch_read(lockgen, universe, index):
    in_aten, releases = "_ZN2at7getTypeERKNS_6TensorE", [f"1.{minor}.0" for minor in range(1, 7)]
    days = {version: f"2019-0{month}-01" for month, version in enumerate(releases, 1)}
    universe.load({"torch": {version: {"released": date.fromisoformat(day)} for version, day in days.items()}})
    for version in releases:
        caffe2 = {"torch/lib/libcaffe2.so": library(exports=(in_aten,))} if version == "1.1.0" else {}
        index.add("torch", version, files=torch_files(version, ALWAYS) | caffe2, tag=LINUX)
    index.add("vision", "0.3", ["torch"], files={"vision/_C.so": extension(in_aten)}, tag=LINUX, uploaded="2019-01-20")
    result = lockgen("solve", "torch==1.5.0", "vision==0.3", *TARGET, "--json", status=1)
    assert 'require "torch==1.1.0"' in result.errors[0]["fix"]
    assert sorted(re.findall(r"reading torch-([\d.]+)", result.stderr)) == ["1.1.0", "1.5.0"]
