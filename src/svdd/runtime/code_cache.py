"""Machine code on disk, in which a fault costs a compilation and nothing more.

numba's own cache numbers its files through a shared index, so two processes that write at once can
each get the other's code. Here a file's name is a digest of all that its code depends on, the
processor included, and its content starts with a checksum.
"""

import hashlib
import os
import pickle
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numba
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps

CHECKSUM_BYTES = hashlib.sha256().digest_size


def _digest_of_compiled_sources() -> str:
    """numba would miss an edit to a file that a function calls."""
    files = sorted(Path(__file__).parent.parent.rglob("*.py"))
    sources = (path.read_bytes() for path in files)
    compiled = (source for source in sources if b"runtime.jit" in source or b"numba" in source)
    return hashlib.sha256(b"".join(compiled)).hexdigest()


SOURCE_DIGEST = _digest_of_compiled_sources()


class Entries:
    """One function's files. A key holds the signature, the processor and its features."""

    def __init__(self, folder: str, name: str) -> None:
        self.folder, self.name = Path(folder), name

    def load(self, key: object) -> object:
        with suppress(OSError):
            content = self._path(key).read_bytes()
            checksum, code = content[:CHECKSUM_BYTES], content[CHECKSUM_BYTES:]
            if hashlib.sha256(code).digest() == checksum:
                return pickle.loads(code)
        return None

    def save(self, key: object, compiled: object) -> None:
        code, draft = dumps(compiled), self.folder / f"{uuid.uuid4().hex}.tmp"
        try:
            draft.write_bytes(hashlib.sha256(code).digest() + code)
            os.replace(draft, self._path(key))
        finally:
            draft.unlink(missing_ok=True)

    def _path(self, key: object) -> Path:
        depends_on = key, SOURCE_DIGEST, numba.__version__, numba.config.BOUNDSCHECK
        digest = hashlib.sha256(repr(depends_on).encode()).hexdigest()[:24]
        return self.folder / f"{self.name}.{digest}.nbc"


class CodeCache(FunctionCache):
    def __init__(self, function: Callable[..., object]) -> None:
        super().__init__(function)
        self._cache_file = Entries(self.cache_path, self._impl.filename_base)

    def save_overload(self, signature: object, compiled: object) -> None:
        with suppress(OSError):  # the disk is full, or has turned read-only
            super().save_overload(signature, compiled)
