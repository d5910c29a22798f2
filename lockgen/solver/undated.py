"""Where `as-of` could not bind."""

from lockgen.model.problem import Code, Problem
from lockgen.model.spec import Spec
from lockgen.solver.search.attempts import Solved

_NAMED = 5


def undated_warning(spec: Spec, solved: Solved) -> list[Problem]:
    """One, however many packages it concerns."""
    if spec.as_of is None:
        return []
    files = [each.file for each in solved.choice.candidates.values()]
    files += [each.file for each in solved.result.packages.values()]
    names = sorted({file.name for file in files if file and not file.upload_time} & solved.stack.keys())
    if not names:
        return []
    shown = ", ".join(names[:_NAMED]) + (f" and {len(names) - _NAMED} more" if len(names) > _NAMED else "")
    message = f"The index gives no upload time for {shown}, so a release from after as-of may have been taken."
    return [Problem.plain(Code.UNDATED, message, "warning", fix="pin the versions that matter")]
