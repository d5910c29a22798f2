"""From tree-sitter's syntax tree to statements.

tree-sitter hangs a redirection on the whole list before it, and takes the words after one for its targets. So lists,
pipelines and redirections are flattened here and grouped again as the shell groups them.
"""

import re
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache, lru_cache

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from lockgen.plans.shell import tree
from lockgen.plans.shell.tree import Block, Raw, Redirect, Simple, Statement
from lockgen.plans.words import Text

_REDIRECTS = ("file_redirect", "heredoc_redirect", "herestring_redirect")
_EXPRESSIONS = ("binary_expression", "unary_expression", "parenthesized_expression", "test_command")
_READ_AS_TEXT = ("string", "expansion", "concatenation", "arithmetic_expansion", "heredoc_body", "test_command")
Token = Statement | str


@cache
def _parser() -> Parser:
    return Parser(Language(tree_sitter_bash.language()))


@lru_cache(maxsize=1024)
def parse(script: str) -> tuple[Block, int | None]:
    """The statements, and the row of the first syntax error."""
    # tree-sitter joins a finished line to the next if that holds only a backslash.
    script = re.sub(r"(?<=[^\\]\n)[ \t]*\\\n", "\n", script)
    source = (script + "\n\n").encode(errors="replace")
    root = _parser().parse(source).root_node
    nodes = [root] if root.is_error else root.children
    return _Converter(source).block(nodes), _first_error(root)


def require_valid(script: Text) -> None:
    row = parse(script.content)[1]
    if row is not None and not _bash_accepts(script.content):
        place = script.place_of(min(row, script.content.rstrip("\n").count("\n")))
        raise place.bad_input("the script has a syntax error at or after this line")


@lru_cache(maxsize=64)
def _bash_accepts(script: str) -> bool:
    """tree-sitter rejects a few valid scripts, so bash has the last word. With -n it only parses."""
    bash = shutil.which("bash")
    if bash is None:
        return False
    command = [bash, "--norc", "--noprofile", "-O", "extglob", "-n"]
    try:
        done = subprocess.run(command, input=script.encode(errors="replace"), capture_output=True, env={}, timeout=10)
    except (OSError, subprocess.TimeoutExpired):
        return False
    return done.returncode == 0


def _first_error(root: Node) -> int | None:
    waiting = [root]
    while waiting:
        node = waiting.pop()
        if node.is_error or node.is_missing:
            return node.start_point[0]
        if node.has_error and node.type not in _READ_AS_TEXT:
            waiting.extend(reversed(node.children))
    return None


def _split(tokens: list[Token], separators: tuple[str, ...]) -> list[tuple[str, list[Token]]]:
    groups: list[tuple[str, list[Token]]] = [("", [])]
    for token in tokens:
        if isinstance(token, str) and token in separators:
            groups.append((token, []))
        else:
            groups[-1][1].append(token)
    return groups


def _pipeline(tokens: list[Token]) -> Statement:
    parts = tuple(token for token in tokens if not isinstance(token, str))
    negated = tokens.count("!") % 2 == 1
    return parts[0] if len(parts) == 1 and not negated else tree.Pipeline(parts, negated)


def _between(nodes: list[Node], start: str, ends: tuple[str, ...]) -> list[Node]:
    kinds = [node.type for node in nodes]
    first = kinds.index(start) + 1 if start in kinds else len(kinds)
    last = next((index for index in range(first, len(kinds)) if kinds[index] in ends), len(kinds))
    return nodes[first:last]


class _Converter:
    def __init__(self, source: bytes) -> None:
        self.source = source

    def raw(self, first: Node, last: Node | None = None) -> Raw:
        text = self.source[first.start_byte : (last or first).end_byte].decode(errors="replace")
        return Raw(text, first.start_point[0])

    def words(self, nodes: Iterable[Node]) -> tuple[Raw, ...]:
        """Nodes with nothing between them but a continuation are one word."""
        runs: list[list[Node]] = []
        for node in nodes:
            if node.type == "comment":
                continue
            if runs and self.source[runs[-1][-1].end_byte : node.start_byte] in (b"", b"\\\n"):
                runs[-1].append(node)
            else:
                runs.append([node])
        return tuple(self.raw(run[0], run[-1]) for run in runs)

    def block(self, nodes: Iterable[Node]) -> Block:
        return Block(tuple(self.statement(node) for node in nodes if node.is_named and node.type != "comment"))

    def statement(self, node: Node) -> Statement:
        (_, first), *rest = _split(self.tokens(node), ("&&", "||"))
        others = tuple((operator, _pipeline(group)) for operator, group in rest)
        return tree.AndOr(_pipeline(first), others) if others else _pipeline(first)

    def tokens(self, root: Node) -> list[Token]:
        # A loop, because a list of a thousand && is a thousand nodes deep.
        tokens: list[Token] = []
        waiting = [root]
        while waiting:
            node = waiting.pop()
            if node.type in ("list", "pipeline", "negated_command", "redirected_statement"):
                waiting.extend(reversed(node.children))
            elif node.type in _REDIRECTS:
                self.attach(node, tokens)
            elif not node.is_named:
                tokens.append(node.type)
            elif node.type != "comment":
                tokens.append(self.single(node))
        return tokens

    def attach(self, node: Node, tokens: list[Token]) -> None:
        redirects, words, following = self.redirect(node)
        last = tokens.pop() if tokens and not isinstance(tokens[-1], str) else Simple(self.raw(node))
        assert not isinstance(last, str)
        if isinstance(last, Simple) and not last.keyword:
            source = last.source
            if words or node.type == "file_redirect":
                start = self.source.rfind(source.text.encode(errors="replace"), 0, node.end_byte)
                source = Raw(self.source[start : node.end_byte].decode(errors="replace"), source.row)
            last = replace(last, source=source, words=last.words + words, redirects=last.redirects + redirects)
        else:
            last = Block((last,), redirects=redirects)
        tokens += [last, *following]

    def redirect(self, node: Node) -> tuple[tuple[Redirect, ...], tuple[Raw, ...], list[Token]]:
        """The redirections, the arguments that come after them, and the rest of a here-document's line."""
        if node.type == "heredoc_redirect":
            return self.here_document(node)
        operands = [child for child in node.named_children if child.type != "file_descriptor"]
        words = self.words(operands)
        if not words:
            return (), (), []
        operator = self.source[node.start_byte : operands[0].start_byte].decode(errors="replace").strip(" \t\\\n")
        return (Redirect(operator, words[0]),), words[1:], []

    def here_document(self, node: Node) -> tuple[tuple[Redirect, ...], tuple[Raw, ...], list[Token]]:
        by_type = {child.type: child for child in node.children}
        redirects: tuple[Redirect, ...] = ()
        if "heredoc_start" in by_type and "heredoc_body" in by_type:
            body = self.raw(by_type["heredoc_body"])
            text = re.sub(r"(?m)^\t+", "", body.text) if "<<-" in by_type else body.text
            quoted = any(quote in self.raw(by_type["heredoc_start"]).text for quote in "'\"\\")
            redirects = (Redirect("<<'" if quoted else "<<", Raw(text, body.row)),)
        for child in node.children_by_field_name("redirect"):
            redirects += self.redirect(child)[0]
        following = self.tokens(by_type["pipeline"]) if "pipeline" in by_type else []
        if (right := node.child_by_field_name("right")) and right.type != "pipeline":
            following = self.tokens(right)
        following = [operator for operator in ("&&", "||") if operator in by_type] + following
        return redirects, self.words(node.children_by_field_name("argument")), following

    def single(self, node: Node) -> Statement:
        children, field = node.children, node.children_by_field_name
        match node.type:
            case "command":
                return self.command(node)
            case "variable_assignment" | "variable_assignments":
                return Simple(self.raw(node), assignments=self.assignments([node, *children]))
            case "declaration_command" | "unset_command":
                names = self.words(child for child in children[1:] if child.type != "variable_assignment")
                return Simple(self.raw(node), names, self.assignments(children), keyword=children[0].type)
            case "test_command":
                return self.test(node)
            case "compound_statement" if children[0].type == "((":
                return tree.Arithmetic(self.raw(node))
            case "compound_statement" | "do_group" | "else_clause":
                return self.block(children)
            case "subshell":
                return replace(self.block(children), subshell=True)
            case "if_statement":
                return self.conditional(node, [child for child in children if child.type.endswith("_clause")])
            case "case_statement" if field("value"):
                arms = tuple(self.arm(child) for child in children if child.type == "case_item")
                return tree.Case(self.raw(field("value")[0]), arms)
            case "for_statement" if field("variable"):
                variable = self.raw(field("variable")[0])
                values = self.words(field("value")) or (Raw('"$@"', variable.row),)
                return tree.For(variable, values, self.block(field("body")))
            case "c_style_for_statement":
                start, test, step = (self.arithmetic(node, part) for part in ("initializer", "condition", "update"))
                return Block((start, tree.While(Block((test,)), self.block(field("body")), step=step)))
            case "while_statement":
                return tree.While(
                    self.block(field("condition")), self.block(field("body")), children[0].type == "until"
                )
            case "function_definition" if field("name"):
                return tree.Function(self.raw(field("name")[0]).text, self.block(field("body")))
        return tree.Unparsed(self.raw(node))

    def arithmetic(self, loop: Node, part: str) -> tree.Arithmetic:
        nodes = loop.children_by_field_name(part)
        return tree.Arithmetic(self.raw(nodes[0], nodes[-1]) if nodes else Raw("1", loop.start_point[0]))

    def command(self, node: Node) -> Simple:
        words = self.words(c for c in node.children if c.type != "variable_assignment" and c.type not in _REDIRECTS)
        redirects: tuple[Redirect, ...] = ()
        for child in node.children:
            if child.type in _REDIRECTS:
                more, after, _ = self.redirect(child)
                redirects, words = redirects + more, words + after
        return Simple(self.raw(node), words, self.assignments(node.children), redirects)

    def assignments(self, nodes: Iterable[Node]) -> tuple[tree.Assignment, ...]:
        found = []
        for node in nodes:
            if node.type == "variable_assignment":
                whole, value = self.raw(node), node.child_by_field_name("value")
                name, _, text = whole.text.partition("=")
                array = self.words(value.named_children) if value and value.type == "array" else None
                found.append(
                    tree.Assignment(name.rstrip("+"), Raw(text, whole.row) if array is None else array, "+" in name)
                )
        return tuple(found)

    def test(self, node: Node) -> Statement:
        leaves = list(self.leaves(node))
        if node.children[0].type == "[":
            return Simple(self.raw(node), self.words(leaves))
        if node.children[0].type == "((":
            return tree.Arithmetic(self.raw(node))
        words: tuple[Raw, ...] = ()
        run: list[Node] = []
        for leaf in leaves[1:-1]:
            if leaf.type in ("(", ")", "&&", "||"):
                words, run = (*words, *self.words(run), self.raw(leaf)), []
            else:
                run.append(leaf)
        return tree.Test(self.raw(node), words + self.words(run))

    def leaves(self, node: Node) -> Iterator[Node]:
        for child in node.children:
            yield from self.leaves(child) if child.type in _EXPRESSIONS else [child]

    def conditional(self, node: Node, clauses: list[Node]) -> Statement:
        if node.type == "else_clause":
            return self.block(node.children)
        condition = _between(node.children, node.children[0].type, ("then",))
        then = _between(node.children, "then", ("elif_clause", "else_clause", "fi"))
        otherwise = self.conditional(clauses[0], clauses[1:]) if clauses else Block()
        return tree.If(self.block(condition), self.block(then), otherwise)

    def arm(self, node: Node) -> tuple[tuple[Raw, ...], Block]:
        return self.words(node.children_by_field_name("value")), self.block(_between(node.children, ")", ()))
