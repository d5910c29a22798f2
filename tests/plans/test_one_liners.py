"""What `python -c` prints, from the model."""

import pytest
from packaging.version import Version

from lockgen.model.target import Target
from lockgen.plans.installers.one_liners import answer
from lockgen.plans.replay.environment import Installed, PlanEnvironment


@pytest.mark.parametrize(
    ("code", "printed"),
    [
        ("import torch; print(torch.__version__)", "2.5.1+cu124\n"),
        ("import torch; v = torch.__version__.split('+')[0]; print('.'.join(v.split('.')[:2]))", "2.5\n"),
        ("import torch; print('cu' + torch.version.cuda.replace('.', ''), torch.version.hip)", "cu124 None\n"),
        ("import torch; print(str(torch._C._GLIBCXX_USE_CXX11_ABI).upper())", "FALSE\n"),
        ("import torch; print(int(torch.compiled_with_cxx11_abi()))", "0\n"),
        ("import torch; print('gpu' if torch.cuda.is_available() else 'cpu')", "gpu\n"),
        ("import sys; print(f'cp{sys.version_info.major}{sys.version_info[1]}')", "cp311\n"),
        ("import torch; print(torch.cuda.device_count())", None),
        ("import torch; assert torch.cuda.is_available()", None),
        ("import numpy; print(1)", None),
        ("print(open('a').read())", None),
        ("x = frobnicate(); print(1)", None),
        ("import os; print(os.path.isfile('a'))", None),
        ("print(", None),
    ],
)
def test_a_one_liner_is_answered_or_left_unknown(code, printed, session):
    environment = PlanEnvironment("e", Target(Version("3.11")))
    environment.packages["torch"] = Installed(session.catalogue.describe("torch", Version("2.5.1+cu124")))
    reply = answer(code, environment, tested=True)
    assert (reply.status, reply.output) == (None if printed is None else 0, printed)
