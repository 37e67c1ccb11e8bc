"""The images that model services take."""

from __future__ import annotations

import binascii
import re

from midturn.core.base.errors import Invalid
from midturn.core.types.messages import Image

MAX_IMAGES = 20
MAX_IMAGE_BYTES = 5 * 1024 * 1024
"""Before base64. Anthropic counts its 5 MB after, so it may refuse one that others take."""

_START = re.compile(rb"(?P<png>\x89PNG\r\n)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8[79]a)|(?P<webp>RIFF....WEBP)", re.S)


def image_type(start: bytes) -> str | None:
    """The media type of a file that starts so, if it is an image that models take."""
    return f"image/{match.lastgroup}" if (match := _START.match(start)) else None


def size(image: Image) -> int:
    return len(image.data.rstrip("=")) * 3 // 4


def recognised(image: Image) -> Image:
    """With the type that its bytes have, whatever was claimed."""
    try:
        media_type = image_type(binascii.a2b_base64(image.data, strict_mode=True))
    except ValueError:
        raise Invalid("An image's data must be base64, on one line.") from None
    if not media_type:
        raise Invalid("An attachment is not a PNG, JPEG, GIF or WebP image.")
    return Image(media_type, image.data)
