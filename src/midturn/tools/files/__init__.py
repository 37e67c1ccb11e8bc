"""read_file, write_file and edit_file."""

from midturn.core.types.tool import Tool
from midturn.tools.files.common import locate
from midturn.tools.files.reading import read_file
from midturn.tools.files.writing import edit_file, write_file

__all__ = ["TOOLS", "edit_file", "locate", "read_file", "write_file"]

TOOLS: list[Tool] = [read_file, write_file, edit_file]
