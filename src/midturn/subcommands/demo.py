from __future__ import annotations

import tempfile
from argparse import Namespace
from pathlib import Path

from midturn.assembly import Assembly
from midturn.core.errors import SetupError
from midturn.core.store import FileStore
from midturn.surfaces import process
from midturn.surfaces.terminal import tour
from midturn.surfaces.terminal.app import Terminal
from midturn.workspace.schema import ApprovalSettings, Settings
