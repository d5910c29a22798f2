"""The wording of what the import check finds."""

from lockgen.model.build import Build
from lockgen.model.causes import imports
from lockgen.model.imports import PYTHON, NeededName
from lockgen.model.problem import Cause
from lockgen.report.wording import Wording, listed, version_range

_OTHERS_NAMED = 4
_SKIP = "if it does import, pass --no-import-check"


def word(cause: Cause) -> Wording:
    match cause:
        case imports.MissingName():
            return _missing(cause)
        case imports.NeedsName(importer, need) if need.error:
            wanted = f"{need.provider}{version_range(need.provided_by) if need.provided_by else ''}"
            return Wording(f"{importer} fails to import without {wanted} ({need.error}).")
        case imports.NeedsName(importer, need):
            return Wording(f"{_imports(importer, need)}.{history(need)}")
        case imports.OnlyRaises(build, placeholder):
            return Wording(
                f"{build} is a placeholder: it installs, but {placeholder.file} only raises an error.",
                f"install the real {build.name} from where its project publishes it",
                tuple(placeholder.statement.splitlines()),
            )
    raise TypeError(cause)


def _missing(cause: imports.MissingName) -> Wording:
    importer, (need, *others) = cause.importer, cause.needs
    provider = f"{title(need)} {cause.found}"
    if need.error:
        return Wording(f"{importer} fails to import with {provider}: {need.error}", f"use another {need.provider}")
    if cause.found:
        message = f"{_imports(importer, need)}, which {provider} does not have.{history(need)}"
    else:
        source = f" It comes from {need.provider}." if need.provider else ""
        undeclared = "" if cause.may_be_declared else "it does not declare and "
        message = f"{_imports(importer, need)}, which {undeclared}nothing here installs.{source}"
        message += history(need) if need.nearest else ""
        message += f" The package {need.namesake} has a module of that name." if need.namesake else ""
    if names := list(dict.fromkeys(each.dotted for each in others if each.dotted != need.dotted)):
        more = [f"{len(names) - _OTHERS_NAMED} more"] if len(names) > _OTHERS_NAMED else []
        message += f" Also missing: {listed([*names[:_OTHERS_NAMED], *more])}."
    if need.use == "lazy":
        message += f" {importer.name} itself imports; what uses that file will fail."
    advice = f"use a release of {need.provider} that has it" if cause.found else "add the package that has it"
    return Wording(message, f"{advice}; {_SKIP}" if need.use == "import" else advice)


def _imports(importer: Build, need: NeededName) -> str:
    place = f" ({need.file}{f':{need.line}' if need.line else ''})" if need.file else ""
    return f"{importer} imports {need.dotted}{place}"


def history(need: NeededName) -> str:
    if need.nearest is None or need.provided_by is None:
        return " No release was found that has it." if need.use == "doubtful" and need.provider else ""
    release = f"{title(need)} {need.nearest}"
    if need.came_later:
        return f" It first came in {release}."
    no_wheel = f", and it has no wheel for a Python after {need.last_python}" if need.last_python else ""
    return f" The last release that has it is {release}{no_wheel}."


def title(need: NeededName) -> str | None:
    return "Python" if need.provider == PYTHON else need.provider
