"""The wording of what concerns sites and further indexes."""

from lockgen.model.causes import sources
from lockgen.model.origin import ExtraIndex
from lockgen.model.problem import Cause
from lockgen.report.wording import Wording, listed, wording_of


def word(cause: Cause) -> Wording:
    match cause:
        case sources.SiteNotAsked(package, host, because):
            message = f"The wheels that the makers of {package} publish were not considered: {_why(because)}."
            return Wording(message, f"try where {host} can be reached, or with --mirror {host}=URL")
        case sources.SiteFileUnreachable(filename, because):
            return Wording(f"{filename} is listed, but cannot be had: {_why(because)}.")
        case sources.OthersPublish(package, indexes, as_flags, compiled):
            start = f"{compiled} will be compiled. " if compiled else ""
            where = "add this flag" if as_flags else "put this line in the spec, above its first [table]"
            message = f"{start}Third parties publish wheels of {package}; if you trust one, {where}:"
            return Wording(message, detail=tuple(_flag(each) if as_flags else _line(each) for each in indexes))
        case sources.UnreadIndex(url, because):
            return Wording(f"The plan takes packages from {url}, which cannot be read: {_why(because)}.")
        case sources.CpuBuild(build):
            message = f"{build.filename} is built for the CPU alone, and will refuse tensors on the target's GPUs."
            return Wording(message, "name the index or the page of its GPU builds")
        case sources.NotOnItsIndex(package, index):
            kind = "" if index.flat else "; if it is one page of links, add flat = true"
            message = f"{package} is bound to the index {index.name}, and {index.url} has no files of it"
            return Wording(message, f"check the URL and the package's name{kind}")
        case sources.UnusedIndex(index, ()):
            kind = "" if index.flat else "; one page of links needs flat = true, or --find-links"
            return Wording(f"Nothing comes from the index {index.name} ({index.url}).", f"check its URL{kind}")
        case sources.UnusedIndex(index, strays):
            message = f"The index {index.name} is for {listed(strays)}, which nothing requires."
            return Wording(message, "check the spelling, or add it to requires")
    raise TypeError(cause)


def _why(cause: Cause) -> str:
    return wording_of(cause).message.rstrip(".")


def _flag(index: ExtraIndex) -> str:
    return f"--find-links {index.url}" if index.flat else f"--index {index.name}={index.url}"


def _line(index: ExtraIndex) -> str:
    flat = ", flat = true" if index.flat else ""
    return f'indexes.{index.name} = {{ url = "{index.url}"{flat}, packages = ["{index.packages[0]}"] }}'
