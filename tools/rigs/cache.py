"""Where the rigs are kept: outside the tree, so that every checkout shares one build."""

import os
from pathlib import Path

ROOT = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "spikelet"
UNIX_PORT = ROOT / "micropython"
