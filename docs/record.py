"""`make recording`: play a scene to the real program on a pseudo-terminal, and save its screens as terminal.svg.

Only the model is scripted. The sleeps are a person's pace, and nothing is cut or sped up. It needs
git and the sandbox.
"""

import html
import re
import sys
import tempfile
import threading
import time
from collections import defaultdict
from itertools import groupby
from pathlib import Path

import pyte

from support.model_server import Gate, ModelServer, Tokens, call
from support.terminal import ENTER, ESC, Terminal

COLUMNS, ROWS = 88, 28
WIDTH, HEIGHT, MARGIN, BAR = 8.4, 18, 16, 36
"""In pixels: a cell, the space around the screen, and the bar that holds the caption."""
COLOURS = {"red": "#f47983", "green": "#8bd47f", "brown": "#e8c66f", "magenta": "#cb94f0", "cyan": "#62cadd"}

BEFORE, AFTER = "delivered > promised", "delivered.date() > promised.date()"
FILES = {
    "refunds.py": f"def is_late(delivered, promised):\n    return {BEFORE}\n",
    "CHANGES.md": "# Changes\n",
    "Makefile": f"test:\n\t@{sys.executable} -Bu check.py\n",
    "check.py": """\
import time
from datetime import datetime
from refunds import is_late

for number in range(1, 11):
    assert not is_late(datetime(2026, 5, 4, number), datetime(2026, 5, 4))
    print(f"order {number} of 10: passed")
    time.sleep(1)
""",
}
CONFIG = """\
[providers.local]
wire = "chat"
base_url = "{url}"
"""
SCRIPT = [
    call("edit_file", path="refunds.py", old_string=BEFORE, new_string=AFTER),
    call("bash", command="make test"),
    call("write_file", path="CHANGES.md", content="# Changes\n- An order is on time all day.\n"),
    "Noted. The tests are still running.",
    "**{done} of 10** have passed, and none has failed.",
    "All ten pass.",
]


def answer(request):
    """Text comes a word at a time. `done` is read from the job's output, which midturn sends with a side question."""
    entry, pieces = SCRIPT[request.number - 1], [Tokens(input=len(request.raw) // 4)]
    if not isinstance(entry, str):
        return [*pieces, entry]
    done = max(map(int, re.findall(r"order (\d+) of", request.last_user_text)), default=0)
    for number, word in enumerate(entry.format(done=done).split(), 1):
        pieces += [gate := Gate(), f"{word} "]
        threading.Timer(number * 0.05, gate.open).start()
    return pieces


def play(terminal, caption):
    def enter(text):
        for character in text:
            terminal.press(character)
            time.sleep(0.04)
        time.sleep(0.3)
        terminal.press(ENTER)

    caption("Type while a command runs")
    terminal.wait_for("order 2 of")
    enter("add it to the changelog too")
    caption("Enter steers: the model hears you at once, and the command runs on")
    terminal.wait_for("still running.")
    time.sleep(2)

    caption("/btw asks on the side")
    enter("/btw how far are the tests?")
    terminal.wait_for("/share")
    time.sleep(2.5)
    terminal.press(ESC)
    terminal.wait_for("All ten pass.")
    time.sleep(1)

    caption("/undo takes back the files and the conversation")
    enter("/undo")
    terminal.wait_for("Undo?")
    time.sleep(1.6)
    enter("y")
    terminal.wait_for("Put back")
    time.sleep(0.8)
    enter("!cat refunds.py")
    terminal.wait_for("│     return")
    time.sleep(3)


class Screen(pyte.Screen):
    def select_graphic_rendition(self, *codes, **options):
        """pyte knows no faint text, so `blink` stands for it."""
        super().select_graphic_rendition(*(5 if code == 2 else code for code in codes), **options)


def film(terminal):
    """Each moment as (when, the SVG elements that are on show)."""
    moments, captions, over = [], [""], threading.Event()

    def watch():
        screen, seen = Screen(COLUMNS, ROWS), 0
        stream = pyte.ByteStream(screen)
        while not over.wait(0.04):
            end = terminal.output.rfind(b"\x1b[?2026l")  # of the last whole frame
            stream.feed(bytes(terminal.output[seen:end]).replace(b"\x1b[?u", b""))
            seen = end
            moments.append((time.monotonic(), [*drawn(screen), captions[-1]]))

    def caption(text):
        captions.append(f'<text x="50%" y="23" text-anchor="middle" class="caption">{html.escape(text)}</text>')

    (watcher := threading.Thread(target=watch)).start()
    try:
        play(terminal, caption)
    finally:
        over.set()
        watcher.join()
    return moments


def drawn(screen):
    """Each run of text is given its length, so the columns line up in any font."""

    def place(column, row):
        return f'x="{MARGIN + column * WIDTH:g}" y="{BAR + MARGIN + row * HEIGHT}"'

    for row in range(ROWS):
        column, runs = 0, []
        cells = (screen.buffer[row][at] for at in range(COLUMNS))
        for (colour, bold, faint), run in groupby(cells, lambda cell: (cell.fg, cell.bold, cell.blink)):
            text = "".join(cell.data for cell in run)
            if shown := text.strip():
                style = " ".join([colour] * (colour in COLOURS) + ["bold"] * bold + ["faint"] * faint)
                where = f'{place(column + text.index(shown), row)} dy="13" textLength="{len(shown) * WIDTH:g}"'
                runs.append(f'<text {where} class="{style}">{html.escape(shown)}</text>')
            column += len(text)
        yield "".join(runs)
    yield f'<rect {place(screen.cursor.x, screen.cursor.y)} width="2" height="{HEIGHT}"/>'


def animated(moments):
    """An element is written once, with the times at which it comes and goes. Without animation, the end is shown."""
    start, seconds = moments[0][0], moments[-1][0] - moments[0][0]
    changes, before = defaultdict(list), set()
    for when, elements in moments[:-1]:
        for element in sorted(before ^ set(elements)):
            changes[element].append(f"{(when - start) / seconds:.4f}")
        before = set(elements)
    width, height = round(COLUMNS * WIDTH) + 2 * MARGIN, BAR + ROWS * HEIGHT + 2 * MARGIN
    yield f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
    yield ' xml:space="preserve" fill="#e3e3e8" font-size="14"'
    yield ' font-family="Menlo, DejaVu Sans Mono, Consolas, monospace">'
    yield "<style>text{white-space:pre}.bold{font-weight:bold}.faint{opacity:.6}.caption{font:600 15px sans-serif}"
    yield "".join(f".{name}{{fill:{colour}}}" for name, colour in COLOURS.items()) + "</style>"
    yield f'<rect width="100%" height="100%" fill="#1a1a20"/><rect width="100%" height="{BAR}" fill="#33333d"/>'
    for element, times in changes.items():
        if element:
            values = ";".join(("none", "inline")[at % 2] for at in range(len(times) + 1))
            timing = f'keyTimes="0;{";".join(times)}" dur="{seconds:.1f}s" calcMode="discrete" repeatCount="indefinite"'
            yield f'<g display="{values.rpartition(";")[2]}">{element}'
            yield f'<animate attributeName="display" values="{values}" {timing}/></g>'
    yield "</svg>\n"


def main():
    with tempfile.TemporaryDirectory() as top, ModelServer(answer) as server:
        home = Path(top).resolve()
        (folder := home / "shop").mkdir()
        for name, text in FILES.items():
            (folder / name).write_text(text)
        (own := home / ".midturn").mkdir()
        (own / "config.toml").write_text(CONFIG.format(url=server.base_url()))
        env = {"HOME": str(home), "MIDTURN_HOME": str(own), "MAKEFLAGS": "", "MAKELEVEL": ""}
        args = "--auto", "--model", "local:scripted", "Orders that came on the promised day count as late. Fix it."
        with Terminal(*args, env=env, cwd=folder, columns=COLUMNS, rows=ROWS) as terminal:
            picture = "\n".join(animated(film(terminal)))
            terminal.exit()
        assert all((folder / name).read_text() == text for name, text in FILES.items()), "the undo left a change"
        assert str(home) not in picture
    Path(__file__).with_name("terminal.svg").write_text(picture, "utf-8")


if __name__ == "__main__":
    main()
