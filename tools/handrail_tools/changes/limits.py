"""How much of a command's work Handrail keeps a copy of."""

import shutil

from handrail_tools.changes.blobs import BlobStore
from handrail_tools.contract.words import byte_size
from handrail_tools.errors import ToolError

DEPTH_LIMIT = 200
PATH_LIMIT = 250_000
SIZE_LIMIT = 4 << 30
LIMITS = f"{PATH_LIMIT:,} files or {byte_size(SIZE_LIMIT)}"
_SPARE_SPACE = 256 << 20


def require_keepable(paths: int, size: int) -> None:
    if size > SIZE_LIMIT or paths > PATH_LIMIT:
        raise ToolError(
            f"It changes over {LIMITS}, which is more than Handrail keeps a copy of. Use direct."
        )


def require_space(blobs: BlobStore, size: int) -> None:
    if size and shutil.disk_usage(blobs.folder.parent).free < size + _SPARE_SPACE:
        raise ToolError(
            f"The disk is too full to keep a copy of what it changes: {blobs.folder.parent} "
            f"needs {byte_size(size + _SPARE_SPACE)} free."
        )
