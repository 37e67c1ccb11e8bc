"""What a shell command line would run, and where it redirects, as far as that can be told without running it."""

from __future__ import annotations

import glob
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

MAX_NESTING = 4

_BASH = Language(tree_sitter_bash.language())
_SHELLS = re.compile(r"(ba|da|k|z)?sh")
_WRAPPERS = re.compile(r"builtin|command|coproc|doas|env|exec|find|nice|nohup|setsid|stdbuf|sudo|time|timeout|xargs")
_ASSIGNMENTS = ("variable_assignment", "declaration_command", "unset_command")
_QUOTED = ("raw_string", "string_content", "heredoc_body")
_STREAMS = ("/dev/null", "/dev/stdin", "/dev/stdout", "/dev/stderr")

# Syntax that does nothing but run the commands in it. Arithmetic, functions and `${x@P}` can do more.
_PLAIN = re.compile(
    r"program|list|pipeline|subshell|comment|command(_name|_substitution)?|negated_command|process_substitution"
    r"|(redirected|compound|if|while|for)_statement|do_group|el(if|se)_clause|file_(redirect|descriptor)|here\w+"
    r"|word|number|(raw_)?string|string_content|concatenation|(simple_)?expansion|(special_)?variable_name"
    r"|variable_assignment"
)
# Where the parser and bash would split the words differently.
_MISREAD = re.compile(rb"[^ \t]\\\n|\n\\|[\0\r\v\f]|\\`|(^|[ \t])\\[ \t]")


class Word(NamedTuple):
    text: str
    """Without quotes. Unless `known`, it is a glob for what the shell may make of it."""
    known: bool = True
    splits: bool = False
    """Whether it may become several words."""


Command = tuple[Word, ...]


@dataclass
class Line:
    commands: list[Command] = field(default_factory=list)
    """As written, with the variables that are set for each."""
    programs: list[Command] = field(default_factory=list)
    """What those may come to: without variables, folders and wrappers such as `sudo` and `sh -c`."""
    reads: list[Word] = field(default_factory=list)
    writes: list[Word] = field(default_factory=list)
    plain: bool = True
    """Whether it does nothing but the above."""
    legible: bool = True
    """Whether all of its commands were found."""


def parse(text: str) -> Line:
    line = Line()
    _read(text, line, 0)
    if any(program[0].text in ("cd", "pushd", "popd") for program in line.programs):
        for files in (line.reads, line.writes):
            files[:] = [file if file.text.startswith("/") else file._replace(known=False) for file in files]
    return line


def _read(text: str, line: Line, depth: int) -> None:
    if depth > MAX_NESTING:
        line.legible = False
        return
    root = Parser(_BASH).parse(text.encode(errors="replace")).root_node
    unquoted = bytearray(text.encode(errors="replace"))
    for node in _descend(root):
        if node.type in _QUOTED:
            unquoted[node.start_byte : node.end_byte] = b"_" * (node.end_byte - node.start_byte)
        line.plain &= _is_plain(node)
        line.legible &= not _hides_commands(node)
        if node.type == "command":
            _add_command(node, line, depth)
        elif node.type in _ASSIGNMENTS and node.parent and node.parent.type != "command":
            line.commands.append((_word(node),))
            line.programs.append(tuple(Word(part) for part in _text(node).split()))
        elif node.type == "file_redirect":
            _add_redirect(node, line)
    line.legible &= not root.has_error and not _MISREAD.search(unquoted)


def _descend(root: Node) -> Iterator[Node]:
    waiting = [root]
    while waiting:
        yield (node := waiting.pop())
        waiting += reversed(node.named_children)


def _is_plain(node: Node) -> bool:
    match node.type:
        case "expansion":
            return bool(re.fullmatch(r"\$\{\w+\}", _text(node)))
        case "for_statement":  # not `for PATH in`
            return _text(node.named_children[0]).islower()
        case "compound_statement":
            return _text(node).startswith("{")
    return bool(_PLAIN.fullmatch(node.type))


def _hides_commands(node: Node) -> bool:
    """The parser misses some substitutions in here-documents and inside `${...}`."""
    if node.type == "heredoc_body" and node.parent:
        start = next((_text(child) for child in node.parent.children if child.type == "heredoc_start"), "")
        return not re.search(r"['\"\\]", start) and bool(re.search(r"`|\$[(\[]", _text(node)))
    if node.type == "command_substitution" and _text(node).startswith("`"):
        return "\\" in _text(node) or _text(node).count("`") > 2
    if node.type == "expansion":
        return bool(re.search(r"`|['\"].*\$\(", _text(node), re.S))
    if node.type in ("word", "regex", "string_content", "extglob_pattern"):
        return bool(re.search(r"`|\$\(", re.sub(r"\\.", "", _text(node))))
    return False


def _add_command(node: Node, line: Line, depth: int) -> None:
    nodes = [*node.children_by_field_name("name"), *node.children_by_field_name("argument"), *_late_arguments(node)]
    words = _words(sorted(nodes, key=lambda part: part.start_byte))
    variables = (_word(child) for child in node.children if child.type == "variable_assignment")
    line.commands.append((*variables, *words))
    only_looks = words[:2] == [Word("command"), Word("-v")]
    wrapped = words and not only_looks and _WRAPPERS.fullmatch(words[0].text.rpartition("/")[2])
    # Each wrapper has options of its own, so any of its first words may be the program.
    for start in range(min(len(words), 32 if wrapped else 1)):
        first, *rest = words[start:]
        if start and words[0].text == "find" and not words[start - 1].text.startswith(("-exec", "-ok")):
            continue
        name = first.text.rpartition("/")[2]
        line.programs.append((Word(name, first.known or not glob.has_magic(name), first.splits), *rest))
        if name in ("eval", "trap") or _SHELLS.fullmatch(name):
            _add_script(name, rest, line, depth)


def _add_script(shell: str, arguments: list[Word], line: Line, depth: int) -> None:
    if shell == "trap":
        arguments = [word for word in arguments if word.text != "--"][:1]
    elif shell != "eval":
        flag = next((at for at, word in enumerate(arguments) if re.fullmatch(r"-[a-z]*c[a-z]*", word.text)), None)
        operands = [word for word in arguments[flag or 0 :] if not word.text.startswith("-")]
        if flag is None:  # a script in a file is a program like any other, but one on stdin is part of this line
            line.legible &= bool(operands) or any(word.text.startswith("--") for word in arguments)
            return
        arguments = operands[:1]
    inner = Line(legible=all(word.known for word in arguments))
    _read(" ".join(word.text for word in arguments), inner, depth + 1)
    line.programs += inner.programs
    line.reads += inner.reads
    line.writes += inner.writes
    line.legible &= inner.legible


def _late_arguments(command: Node) -> Iterator[Node]:
    """In `a && rm >log -rf x`, the parser gives `-rf x` to a redirect, and that to the whole list."""
    node = command
    while (parent := node.parent) and parent.type in ("list", "pipeline", "negated_command"):
        if parent.end_byte != node.end_byte:
            return
        node = parent
    redirects = parent.children_by_field_name("redirect") if parent and parent.type == "redirected_statement" else []
    for redirect in redirects:
        redirects += redirect.children_by_field_name("redirect")
        closes = any(child.type in (">&-", "<&-") for child in redirect.children)
        yield from redirect.children_by_field_name("destination")[0 if closes else 1 :]
        yield from redirect.children_by_field_name("argument")


def _add_redirect(node: Node, line: Line) -> None:
    operator = next((child.type for child in node.children if not child.is_named), "")
    for target in node.children_by_field_name("destination")[:1]:
        file = _word(target)
        copies = operator.endswith("&") and re.fullmatch(r"\d+-?|-", file.text)
        if not (copies or operator.endswith("-") or file.text in _STREAMS or target.type == "process_substitution"):
            (line.writes if ">" in operator else line.reads).append(file)


def _words(nodes: list[Node]) -> list[Word]:
    """The parser sometimes cuts one word in two."""
    groups: list[list[Node]] = []
    for node in nodes:
        if groups and groups[-1][-1].end_byte == node.start_byte:
            groups[-1].append(node)
        else:
            groups.append([node])
    return [_word(*group) for group in groups]


def _word(*nodes: Node) -> Word:
    pieces = [piece for node in nodes for piece in _pieces(node)]
    bare = "".join(piece.text if piece.splits else "_" for piece in pieces)
    if re.search(r"\{.*(,|\.\.).*\}", bare):
        return Word("*", known=False, splits=True)
    # Until now, `splits` has only marked the pieces that are not in quotes.
    if all(piece.known for piece in pieces) and not re.search(r"[*?]|\[.+\]", bare):
        return Word("".join(piece.text for piece in pieces))
    shape = "".join(glob.escape(piece.text) if piece.known and not piece.splits else piece.text for piece in pieces)
    return Word(shape, known=False, splits=any(piece.splits and not piece.known for piece in pieces))


def _pieces(node: Node) -> Iterator[Word]:
    text = _text(node)
    match node.type:
        case "command_name" | "concatenation" | "variable_assignment":
            for child in node.children:
                yield from _pieces(child)
        case "word" | "number" | "variable_name" | "=" | "==":
            for escaped, bare in re.findall(r"\\(.)|([^\\]+)", text, re.S):
                yield Word(escaped or bare, splits=bool(bare))
        case "raw_string":
            yield Word(text[1:-1])
        case "string":
            source, at = node.text or b"", 1
            for child in node.named_children:
                if child.type != "string_content":
                    yield _quoted(source[at : child.start_byte - node.start_byte])
                    yield Word("*", known=False)
                    at = child.end_byte - node.start_byte
            yield _quoted(source[at:-1])
        case _:
            yield Word("*", known=False, splits=True)


def _quoted(source: bytes) -> Word:
    return Word(re.sub(r'\\([$`"\\])|\\\n', r"\1", source.decode(errors="replace")))


def _text(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")
