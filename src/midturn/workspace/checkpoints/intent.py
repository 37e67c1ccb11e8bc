"""Which files a command line says that it writes. It is evidence for undo, and guards nothing."""

from __future__ import annotations

import functools
import os
import re
import shlex
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

BRIEF_SECONDS = 1.0
"""A person is not likely to save a file in the one second that a command takes."""

_WRITE_ALL = {"rm", "rmdir", "unlink", "mv", "touch", "mkdir", "tee", "truncate", "chmod"}
_WRITE_LAST = {"cp", "ln", "install"}
_WRITE_NONE = {"echo", "printf", "cat", "ls", "head", "tail", "grep", "wc", "seq", "date", "pwd", "sleep", "wait"}
_WRITE_NONE |= {"true", "false", ":", "[", "test", "exit", "for", "done", "fi", "}"}
_LEAD_IN = {"if", "then", "else", "elif", "while", "until", "do", "!", "{", "exec", "time", "command"}
_SEPARATORS = "();|&\n"
_HERE_DOCUMENT = re.compile(r"<<-?\s*['\"]?(\w+)['\"]?([^\n]*)\n.*?^\s*\1$", re.DOTALL | re.MULTILINE)


@dataclass
class Intent:
    targets: list[list[str]] = field(default_factory=list)
    """Absolute patterns, each in its parts."""
    whole: bool = True
    """Whether it can write nothing else, links aside."""
    moves: bool = False

    def names(self, path: bytes) -> bool:
        """A target stands for all that is below it, and a folder is made for a target that is below it."""
        parts = _parts(os.fsdecode(path))
        return any(
            (len(target) <= len(parts) or path.endswith(b"/"))
            and all(part == wanted or fnmatchcase(part, wanted) for part, wanted in zip(parts, target, strict=False))
            for target in self.targets
        )


@functools.lru_cache(256)
def intent_of(command: str, root: bytes) -> Intent:
    lexer = shlex.shlex(_HERE_DOCUMENT.sub(r"\2", command), posix=True, punctuation_chars=_SEPARATORS + "<>")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t", True, ""
    try:
        tokens = [*lexer, "\n"]
    except ValueError:
        return Intent(whole=False)
    intent = Intent(whole=bool(command) and "`" not in command and "$(" not in command)
    folder, words, written = os.fsdecode(root), list[str](), list[str]()
    for previous, token in zip(["\n", *tokens], tokens, strict=False):
        if token and not token.strip(_SEPARATORS):
            for word in [*written, *_operands_written(words, intent)]:
                intent.whole &= not re.search(r"[$~{]", word)
                intent.targets.append(_parts(os.path.join(folder, word)))
            folder = os.path.join(folder, words[-1]) if words[:1] == ["cd"] else folder
            words, written = [], []
        elif _is_redirection(previous):
            written += [token] if ">" in previous and not previous.endswith(">&") else []
        elif _is_redirection(token):
            words = words[:-1] if previous.isdigit() else words
        elif words or token not in _LEAD_IN:
            words.append(token)
    return intent


def _operands_written(words: list[str], intent: Intent) -> list[str]:
    program, *rest = words or ["true"]
    operands = [word for word in rest if word and not word.startswith("-")]
    intent.moves |= "mv" in words
    intent.whole &= program in _WRITE_ALL or program in _WRITE_NONE
    if program in _WRITE_ALL or (program == "sed" and any(word.startswith(("-i", "--in-place")) for word in rest)):
        return operands
    return operands[-1:] if program in _WRITE_LAST else []


def _is_redirection(token: str) -> bool:
    return bool(re.fullmatch(r"[&|]*[<>]+[&|]*", token))


def _parts(path: str) -> list[str]:
    return [part for part in os.path.normpath(path).split("/") if part]
