"""Following a guide of the docs, with a real shell on a pseudo-terminal.

A test names the page's steps in their order. Each must come next on the page, so the two cannot drift apart, and no
block of the page may be passed over. In a line that the page shows, `…` stands for any text.
"""

import contextlib
import re
from pathlib import Path

from support.terminal import DOWN, ENTER, ESC, TAB, UP, Terminal, ctrl

DOCS = Path(__file__).parents[2] / "docs"
GUIDES = ("first-steps.md", "several-tasks.md", "service.md")
KEYS = {"Enter": ENTER, "Tab": TAB, "Esc": ESC, "Ctrl+C": ctrl("c"), "Ctrl+D": ctrl("d")}
PROMPT = "ready$"


@contextlib.contextmanager
def shell(folder):
    """Tall enough to keep a whole guide on its screen."""
    env = {"PS1": f"{PROMPT} ", "INPUTRC": "/dev/null", "HISTFILE": "/dev/null"}
    program = ["/bin/bash", "--norc", "--noediting"]
    with Terminal(program=program, env=env, cwd=folder, columns=200, rows=120, ready=False) as terminal:
        yield terminal


class Guide:
    def __init__(self, name, terminal):
        self.terminal = terminal
        self.instead = {}
        """What to put in place of words in a command, such as a port."""
        self._rest = (DOCS / name).read_text()
        self._lines = []

    def block(self):
        """Take the next block, and return its text."""
        assert not self._lines, f"left out: {self._lines}"
        found = re.search(r"^```\w+\n(.*?)^```$", self._rest, re.M | re.S)
        self._rest = self._rest[found.end() :]
        return found[1]

    def run(self, times=1):
        """Run the next command of a console block on a cleared screen, and see the lines that stand below it."""
        for _ in range(times):
            self._lines = self._lines or self.block().splitlines()
            command = self._lines.pop(0).removeprefix("$ ")
            for word, other in self.instead.items():
                command = command.replace(word, other)
            self._clear()
            self.terminal.press(f"{command}\n")
            self.terminal.wait_for(lambda: self.terminal.screen != PROMPT)
            while self._lines and not self._lines[0].startswith("$ "):
                self._wait_for(self._lines.pop(0))

    def wait_for_prompt(self):
        self.terminal.wait_for(lambda: self.terminal.screen.endswith(PROMPT))

    def see(self, words=None):
        """See those words, which the page quotes next, or else every line of its next block."""
        if words:
            self._read(f"`{words}`")
        for line in [words] if words else self.block().splitlines():
            self._wait_for(line)

    def type(self, text, key="Enter", *, plain=False):
        """With `plain`, it is for a line that the terminal's driver reads."""
        self._read(f"type `{text}` and press {key}")
        if plain:
            self.terminal.press(text + KEYS[key])
        else:
            self.terminal.submit(text, KEYS[key])

    def press(self, key):
        self._read(f"press {key}")
        self.terminal.press(KEYS[key])

    def select(self, title):
        """Move to that row of the board. The rows must be at rest in their order."""
        self._read(f"select `{title}`")
        terminal = self.terminal

        def distance():
            rows = terminal.screen.partition("\n─")[0].splitlines()
            wanted, selected = ([at for at, row in enumerate(rows) if mark in row] for mark in (title, "›"))
            return [wanted[0] - selected[0]] if wanted and selected else None

        [steps] = terminal.wait_for(distance)
        terminal.press((DOWN if steps > 0 else UP) * abs(steps))
        terminal.wait_for(lambda: distance() == [0])

    def finish(self):
        self.wait_for_prompt()
        assert not self._lines and "```" not in self._rest

    def _clear(self):
        """A program may have left a bare prompt already, so only the output tells that the shell has done this."""
        self.wait_for_prompt()
        terminal = self.terminal
        before = len(terminal.output)
        terminal.press("printf '\\33[H\\33[2J'\n")
        terminal.wait_for(lambda: f"\x1b[2J{PROMPT}".encode() in terminal.output[before:])

    def _read(self, words):
        prose = self._rest.partition("```")[0]
        found = re.search(r"\s+".join(map(re.escape, words.split())), prose, re.I)
        assert found, f"The page does not say {words!r} in:\n{prose}"
        self._rest = self._rest[found.end() :]

    def _wait_for(self, line):
        pattern = ".*".join(map(re.escape, line.split("…")))
        try:
            self.terminal.wait_for(lambda: re.search(pattern, self.terminal.screen, re.S))
        except AssertionError as error:
            raise AssertionError(f"The page shows {line!r}, but the screen has:\n{self.terminal.screen}") from error
