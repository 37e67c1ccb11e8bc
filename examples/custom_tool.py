"""A tool of your own for the `midturn` program. Copy this file to the config folder, and add to config.toml:

[tools]
modules = ["custom_tool.py"]
"""

from midturn import ToolContext, ToolError, tool


@tool(read_only=True)
def count_words(path: str, context: ToolContext) -> int:
    """Count the words in a text file.

    Args:
        path: A file in the working folder.
    """
    file = (context.folder / path).resolve()
    if not file.is_relative_to(context.folder) or not file.is_file():
        raise ToolError(f"There is no file {path} in the working folder.")
    return len(file.read_bytes().split())
