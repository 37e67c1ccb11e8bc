"""`@path` in a message or a side question attaches that file, image or folder listing."""

from __future__ import annotations

import base64
import os
import re
from collections.abc import Callable
from pathlib import Path

import anyio

from midturn.core.base.errors import Invalid, MidturnError, TooLarge
from midturn.core.base.paths import printable
from midturn.core.base.threads import in_thread
from midturn.core.types.hooks import Hooks
from midturn.core.types.images import MAX_IMAGE_BYTES, image_type
from midturn.core.types.messages import Image, Message
from midturn.core.types.setup import Expanded
from midturn.tools.editing.names import listing
from midturn.workspace.files import read_start

MAX_FILES = 20
MAX_TEXT_BYTES = 96 << 10
"""Of each file."""

_MENTION = re.compile(r"""(?<![A-Za-z0-9_@/.\\-])@(?:"([^"\n\0]+)"|((?:\\ |[^\s\0，。、；：！？）])+))""")
_IMAGES = (".png", ".jpg", ".jpeg", ".gif", ".webp")
_HEADING = "\n\n[The user attached these.]\n"
_IMAGE_SENT = "[An image, sent with this message.]"

_May = Callable[[str, Path], bool]
"""Whether that name may be attached. It is asked where the text is not all the user's own."""


async def expand(text: str, folder: Path, may: _May | None = None) -> Expanded:
    """The text, followed by what it mentions. A word that names no file, such as `@property`, is only a word.

    Raises `Invalid` if a file cannot be attached, so that the message is not sent without it.
    """
    if not (found := await _attachments(text, folder, may)):
        return Expanded(text)
    images = tuple(image for part in found for image in part.images)
    return Expanded(text + _HEADING + "\n".join(part.text for part in found), images)


def typed(message: Message) -> str:
    """What the user wrote. A journal of format 1 has it only at the start of the text."""
    return message.typed or message.text.partition(f"{_HEADING}<attached ")[0]


def unmentioned_images(message: Message) -> tuple[Image, ...]:
    """Those that sending its typed text again would not attach. They come before the others."""
    mentioned = message.text.partition(_HEADING)[2].count(f"\n{_IMAGE_SENT}\n")
    return message.images[: max(len(message.images) - mentioned, 0)]


def question_hooks(folder: Path) -> Hooks:
    async def prepare(question: str) -> str:
        found = await _attachments(question, folder)
        if any(part.images for part in found):
            raise Invalid("A side question cannot carry an image. Send it in a message.")
        return "\n".join(part.text for part in found)

    return Hooks(prepare_question=prepare)


async def _attachments(text: str, folder: Path, may: _May | None = None) -> list[Expanded]:
    """The files are read side by side. The first failure ends the wait for the rest, and is the one raised."""
    names = await in_thread(_names, text, folder, may) if "@" in text and _MENTION.search(text) else []
    if not names:
        return []
    found: dict[str, Expanded] = {}

    async def read(name: str) -> None:
        found[name] = await in_thread(_attach, name, folder)

    try:
        async with anyio.create_task_group() as group:
            for name in names:
                group.start_soon(read, name)
    except* MidturnError as failures:
        raise failures.exceptions[0] from None
    return [found[name] for name in names]


def _names(text: str, folder: Path, may: _May | None) -> list[str]:
    names: dict[str, str] = {}
    for quoted, bare in dict.fromkeys(_MENTION.findall(text)):
        word = bare.replace("\\ ", " ")
        # What follows the name may be the sentence's punctuation, or a line number.
        readings = [quoted] if quoted else [word, re.sub(r"(:[\d:-]+|'s)?[.,;:!?)\]}'\"`]*$", "", word[:4096])]
        for name in readings:
            if name.strip("./~") and os.path.exists(path := folder / os.path.expanduser(name)):
                if not may or may(name, path):
                    names.setdefault(os.path.realpath(path), name)
                break
        if len(names) > MAX_FILES:
            raise TooLarge(f"A message may attach {MAX_FILES} files. Mention fewer, or mention their folder.")
    return list(names.values())


def _attach(name: str, folder: Path) -> Expanded:
    path, shown = folder / os.path.expanduser(name), printable(name)
    try:
        if path.is_dir():
            return Expanded(_framed(shown, listing(path)))
        if path.suffix.lower() in _IMAGES:
            return Expanded(_framed(shown, _IMAGE_SENT), (_image(path, shown),))
        data = read_start(path, MAX_TEXT_BYTES)
    except OSError as error:
        raise Invalid(f"Cannot attach {shown}: {error.strerror}. Leave out the @ to send only its name.") from None
    if b"\0" in data:
        raise Invalid(
            f"Cannot attach {shown}: it is not UTF-8 text or an image. Leave out the @ to send only its name."
        )
    text = data[:MAX_TEXT_BYTES].decode("utf-8-sig", "replace").replace("\r\n", "\n").removesuffix("\n")
    cut = f"\n[Cut at {MAX_TEXT_BYTES >> 10} KB. Read the file for the rest.]" if len(data) > MAX_TEXT_BYTES else ""
    return Expanded(_framed(shown, text + cut))


def _image(path: Path, shown: str) -> Image:
    data = read_start(path, MAX_IMAGE_BYTES)
    if len(data) > MAX_IMAGE_BYTES:
        raise TooLarge(f"Cannot attach {shown}: an image may have {MAX_IMAGE_BYTES >> 20} MB. Make it smaller.")
    # A service refuses an image of another type than it was told, and then every request that follows.
    if media_type := image_type(data):
        return Image(media_type, base64.b64encode(data).decode())
    raise Invalid(f"Cannot attach {shown}: it is not a PNG, JPEG, GIF or WebP image.")


def _framed(name: str, content: str) -> str:
    return f'<attached path="{name}">\n{content}\n</attached>'
