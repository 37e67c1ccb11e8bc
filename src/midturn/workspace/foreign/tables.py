"""The other programs' settings, each file as the config file that would say the same. The weaker come first."""

from __future__ import annotations

import os
from pathlib import Path

from midturn.workspace.foreign import places, rules, servers
from midturn.workspace.foreign.notes import Check, Notes, Table, json_object, read

_LOSS = "none of its rules apply"


def of_user(check: Check, notes: Notes) -> dict[Path, Table]:
    path = places.claude() / "settings.json"
    tables = {path: rules.of_claude(path, read(path, json_object, notes, _LOSS) or {}, None, check, notes)}
    return _said(tables | _codex_rules(places.codex(), check, notes))


def servers_of_user(check: Check, notes: Notes) -> dict[Path, Table]:
    """These are taken only once the user has said so."""
    config, state = places.codex() / "config.toml", places.claude_state()
    return _said(
        {
            config: servers.of_codex_config(config, check, notes),
            state: servers.of_claude_state(state, places.checkout(notes.folder) or [notes.folder], check, notes),
        }
    )


def of_project(check: Check, notes: Notes) -> dict[Path, Table]:
    """They are the checkout's, so all but what they forbid needs trust. Paths are spelt from the folder."""
    folder, tables = notes.folder, {}
    off: list[str] = []
    for top in [os.path.relpath(place, folder) for place in reversed(places.checkout(folder))]:
        for path in (folder / top / ".claude/settings.json", folder / top / ".claude/settings.local.json"):
            settings = read(path, json_object, notes, _LOSS) or {}
            tables[path] = rules.of_claude(path, settings, top, check, notes)
            off += listed if isinstance(listed := settings.get("disabledMcpjsonServers"), list) else []
        tables |= _codex_rules(folder / top / ".codex", check, notes)
        config = folder / top / ".codex/config.toml"
        tables[config] = servers.of_codex_config(config, check, notes)
    return _said(tables | {folder / ".mcp.json": servers.of_mcp_json(folder / ".mcp.json", off, check, notes)})


def _codex_rules(base: Path, check: Check, notes: Notes) -> dict[Path, Table]:
    files = sorted(base.glob("rules/*.rules")) if os.path.isdir(base / "rules") else []
    return {path: rules.of_codex(path, check, notes) for path in files}


def _said(tables: dict[Path, Table]) -> dict[Path, Table]:
    return {path: table for path, table in tables.items() if table}
