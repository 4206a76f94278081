"""Where the bundle starts."""

import os
import sys

from handrail.cli.main import main

# PyInstaller points these into the bundle. The user's commands and servers must not inherit that.
for name in [*os.environ]:
    if name.startswith("_PYI_") or name in ("QT_PLUGIN_PATH", "QML2_IMPORT_PATH"):
        del os.environ[name]
if sys.platform == "linux":
    os.environ.pop("LD_LIBRARY_PATH", None)
    if original := os.environ.pop("LD_LIBRARY_PATH_ORIG", None):
        os.environ["LD_LIBRARY_PATH"] = original
sys.exit(main())
