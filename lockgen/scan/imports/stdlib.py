"""What came to and left the standard library, by minor version of Python 3.

Modules are from typeshed's stdlib/VERSIONS. Names were compared between CPython 3.7 to 3.13. What is not listed is
taken to be in every version.
"""

import sys

MINORS = range(7, 20)
_ADDED = {
    9: "graphlib zoneinfo",
    10: "typing.{Concatenate,ParamSpec,TypeAlias,TypeGuard,is_typeddict} itertools.pairwise dataclasses.KW_ONLY "
    "types.{EllipsisType,NoneType,NotImplementedType,UnionType} contextlib.aclosing",
    11: "tomllib wsgiref.types importlib.resources.abc datetime.UTC contextlib.chdir enum.{ReprEnum,StrEnum} "
    "typing.{LiteralString,Never,NotRequired,Required,Self,TypeVarTuple,Unpack,assert_never,dataclass_transform}",
    12: "typing.{TypeAliasType,override} itertools.batched types.get_original_bases",
    13: "typing.{NoDefault,ReadOnly,TypeIs,get_protocol_members,is_protocol} warnings.deprecated",
    14: "annotationlib compression string.templatelib",
    15: "profiling",
}
_REMOVED = {
    8: "cgi.{escape,parse_qs,parse_qsl} platform.{dist,linux_distribution,popen} time.clock",
    9: "base64.{decodestring,encodestring} fractions.gcd",
    10: "collections.{AsyncGenerator,AsyncIterable,AsyncIterator,Awaitable,ByteString,Callable,Collection,Container,"
    "Coroutine,Generator,Hashable,ItemsView,Iterable,Iterator,KeysView,Mapping,MappingView,MutableMapping,"
    "MutableSequence,MutableSet,Reversible,Sequence,Set,Sized,ValuesView}",
    11: "binhex asyncio.coroutine inspect.{ArgSpec,formatargspec,getargspec}",
    12: "asynchat asyncore distutils imp smtpd configparser.SafeConfigParser importlib.find_loader locale.format "
    "importlib.abc.Finder pkgutil.{ImpImporter,ImpLoader} ssl.{match_hostname,wrap_socket}",
    13: "aifc audioop cgi cgitb chunk crypt imghdr lib2to3 mailcap nis nntplib ossaudiodev pipes sndhdr spwd sunau "
    "telnetlib uu xdrlib locale.resetlocale re.template unittest.{findTestCases,getTestCaseNames,makeSuite}",
    15: "sre_compile sre_constants sre_parse",
}


def _expand(table: dict[int, str]) -> dict[str, int]:
    rows = ((minor, *word.rstrip("}").rpartition("{")) for minor, words in table.items() for word in words.split())
    return {prefix + name: minor for minor, prefix, _, names in rows for name in names.split(",")}


ADDED, REMOVED = _expand(_ADDED), _expand(_REMOVED)
_CHANGED = ADDED.keys() | REMOVED.keys()
MODULES = sys.stdlib_module_names | {"__main__"} | {name for name in _CHANGED if "." not in name}


def _prefixes(dotted: str) -> list[str]:
    parts = dotted.split(".")
    return [".".join(parts[: count + 1]) for count in range(len(parts))]


def always_has(dotted: str) -> bool:
    return dotted.partition(".")[0] in MODULES and _CHANGED.isdisjoint(_prefixes(dotted))


def lacks(dotted: str, python: tuple[int, int]) -> str | None:
    """The first part of a dotted name that this Python does not have."""
    return next(
        (name for name in _prefixes(dotted) if not ADDED.get(name, 0) <= python[1] < REMOVED.get(name, 99)), None
    )
