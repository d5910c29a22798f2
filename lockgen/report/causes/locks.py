"""The wording of `model/causes/locks.py`."""

from lockgen.model.causes.locks import InTarget
from lockgen.report.wording import Wording, wording_of


def word(cause: InTarget) -> Wording:
    inner = wording_of(cause.cause)
    return inner._replace(message=f"for the target {cause.target}: {inner.message}")
