"""A cache of machine code on disk. A fault in it costs a compilation, and nothing more.

numba's own cache has two faults. It watches only the file that defines a function, and so misses a
change to a constant or a function from another file. And it numbers its files through a shared
index, so two processes that write at once can each get the other's code.

Here a file's name is a digest of all that its code depends on, the processor included, and its
content starts with a checksum.
"""

import hashlib
import inspect
import os
import pickle
import re
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

import numba
from numba.core.caching import FunctionCache, NullCache
from numba.core.serialize import dumps

CHECKSUM_BYTES = hashlib.sha256().digest_size


def cache_for(function: Callable[..., object]) -> CodeCache | NoCache:
    """What numba should ask for a function's machine code, before it compiles the function."""
    try:
        return CodeCache(function)
    except RuntimeError, OSError:  # no folder is writable, or the source cannot be read
        return NoCache()


class CodeCache(FunctionCache):
    """numba's cache, in the folder that numba chooses, but with our own files."""

    def __init__(self, function: Callable[..., object]) -> None:
        super().__init__(function)
        # The source is read on import. By the first call, an upgrade may have replaced it.
        digest = source_digest(function.__module__)
        self._cache_file = Entries(Path(self.cache_path), self._impl.filename_base, digest)

    def load_overload(self, signature: object, context: object) -> object:
        compiled = super().load_overload(signature, context)
        if compiled is None:
            _announce_compiling()
        return compiled

    def save_overload(self, signature: object, compiled: object) -> None:
        with suppress(OSError):  # the disk is full, or has turned read-only
            super().save_overload(signature, compiled)


class NoCache(NullCache):
    """Keeps nothing, so that each process compiles for itself."""

    def load_overload(self, signature: object, context: object) -> None:
        _announce_compiling()


@cache  # so that it speaks once
def _announce_compiling() -> None:
    """Explain the wait, where a person is watching."""
    is_notebook = "ipykernel" in sys.modules
    is_terminal = sys.stderr is not None and sys.stderr.isatty()
    if is_notebook or is_terminal:
        notice = "svdd is compiling its loops for this processor. That takes some seconds, once."
        print(notice, file=sys.stderr, flush=True)


class Entries:
    """One function's files. numba's key holds the signature, the processor and its features."""

    def __init__(self, folder: Path, function_name: str, source_digest: str) -> None:
        self.folder = folder
        self.function_name = function_name
        self.source_digest = source_digest

    def load(self, key: object) -> object:
        """The compiled function, or None if its file is missing or damaged."""
        try:
            content = self._path(key).read_bytes()
        except OSError:
            return None
        checksum = content[:CHECKSUM_BYTES]
        code = content[CHECKSUM_BYTES:]
        if hashlib.sha256(code).digest() != checksum:
            return None
        return pickle.loads(code)

    def save(self, key: object, compiled: object) -> None:
        """Write under another name and then rename, so that nobody reads half a file."""
        code = dumps(compiled)
        draft = self.folder / f"{uuid.uuid4().hex}.tmp"
        try:
            draft.write_bytes(hashlib.sha256(code).digest() + code)
            os.replace(draft, self._path(key))
        finally:
            draft.unlink(missing_ok=True)

    def _path(self, key: object) -> Path:
        depends_on = (key, self.source_digest, numba.__version__, numba.config.BOUNDSCHECK)
        digest = hashlib.sha256(repr(depends_on).encode()).hexdigest()
        return self.folder / f"{self.function_name}.{digest[:24]}.nbc"  # Windows limits paths


@cache
def source_digest(module_name: str) -> str:
    """A digest of a module, and of each of ours that it imports, directly or through others.

    Compiled code can reach no constant, function or type of this package outside those.
    """
    reached = {module_name}
    pending = [module_name]
    while pending:
        new = _imported_modules(pending.pop()) - reached
        reached |= new
        pending += new
    sources = "".join(_source(name) for name in sorted(reached))
    return hashlib.sha256(sources.encode()).hexdigest()


@cache
def _imported_modules(module_name: str) -> set[str]:
    """Our modules that this one imports. A pattern finds them far sooner than a parser would."""
    statements = re.findall(r"(?m)^from (svdd\S*) import (\([^)]*\)|.*)", _source(module_name))
    names = set()
    for package, members in statements:
        names.add(package)
        names.update(f"{package}.{member}" for member in re.findall(r"\w+", members))
    return {name for name in names if name in sys.modules}  # most members are no modules


@cache
def _source(module_name: str) -> str:
    """A module's text, whether it lies in a folder or in a zip."""
    return inspect.getsource(sys.modules[module_name])
