"""What Claude Code and Codex users already have, read where it is and put into midturn's terms. All of it blocks.

Nothing here writes, and nothing raises for what a file says: a bad entry costs only itself, and is noted.
"""
