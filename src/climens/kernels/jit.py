"""How every kernel is compiled and cached."""

import hashlib
import io
import pickle
import re
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, cast, overload

import numba

# Lets sums vectorise. Full fastmath would also assume that there is no NaN.
_REORDERING = {"reassoc", "contract", "nsz", "arcp"}


@overload
def kernel[Function: Callable[..., Any]](function: Function, /) -> Function: ...
@overload
def kernel[Function: Callable[..., Any]](
    *, fast: bool = ..., inline: bool = ...
) -> Callable[[Function], Function]: ...
def kernel(function: Any = None, /, *, fast: bool = False, inline: bool = False) -> Any:
    """Compile on first use, release the GIL, and cache the machine code on disk.

    `fast` allows floating-point sums to be reordered; NaN still behaves. `inline` is for small
    helpers of other kernels. Division by zero gives inf or NaN, as in numpy.
    """

    def compile_lazily[Function: Callable[..., Any]](function: Function) -> Function:
        compiled: Any = numba.njit(
            nogil=True,
            error_model="numpy",
            fastmath=_REORDERING if fast else False,
            forceinline=inline,
        )(function)
        if inline:  # its code is cached as part of the kernels that use it
            return cast(Function, compiled)
        try:
            compiled._cache = _private_cache(function)
        except ImportError, AttributeError, TypeError, RuntimeError:
            # numba's internals have changed, or no directory is writable. In the second case its
            # own cache fails too, and the kernel is compiled each time that climens starts.
            with suppress(RuntimeError):
                compiled.enable_caching()
        return cast(Function, compiled)

    return compile_lazily(function) if function else compile_lazily


def _private_cache(function: Callable[..., Any]) -> Any:
    """numba's cache with our own files and a quicker load. It rests on numba's private names."""
    from numba.core.caching import FunctionCache
    from numba.core.runtime import rtsys

    store: Any = FunctionCache(function)
    usual_load, quick_load, _ = store.load_overload, store._load_overload, store._cache_file

    def load(signature: Any, context: Any) -> Any:
        """Load without numba's refresh of its whole compiler, which only compiling needs."""
        try:
            rtsys.initialize(context)
            return quick_load(signature, context)
        except AttributeError, TypeError:
            return usual_load(signature, context)

    store._cache_file, store.load_overload = _CheckedFiles(Path(store.cache_path), function), load
    return store


@cache
def _source_digest(source: Path) -> str:
    """Of a module and the kernel modules that it imports, whose code is compiled into its own."""
    text = source.read_text(encoding="utf-8")
    imported = re.findall(r"^from climens\.kernels\.(\w+) import", text, re.MULTILINE)
    others = "".join(_source_digest(Path(__file__).with_name(f"{name}.py")) for name in imported)
    return hashlib.sha256((text + others).encode()).hexdigest()


class _QuickUnpickler(pickle.Unpickler):
    """Spares numba the import of its own array and string modules, a tenth of a small job.

    It wants their global names for each cached helper, though only code in object mode reads them.
    """

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        if (module, name) != ("numba.core.environment", "_rebuild_env"):
            return found
        return lambda home, *rest: found("numba" if home.startswith("numba.") else home, *rest)


class _CheckedFiles:
    """Cache storage with one checksummed file for each compiled signature.

    numba's own storage crashes on a damaged file, and numbers its files through a shared index, so
    that processes that start together can file one signature's code under another's name.
    """

    def __init__(self, directory: Path, function: Callable[..., Any]) -> None:
        source = Path(function.__code__.co_filename)
        self._stem = directory / f"{source.stem}-{function.__name__}"
        self._version = (numba.__version__, _source_digest(source))

    def _path(self, key: Any) -> Path:
        identity = repr((*key[:2], sys.version))  # the signature and the machine
        return Path(f"{self._stem}-{hashlib.sha256(identity.encode()).hexdigest()[:20]}.nbc")

    def _seal(self, payload: bytes) -> bytes:
        return hashlib.sha256(repr(self._version).encode() + payload).digest()

    def load(self, key: Any) -> Any:
        with suppress(OSError, AttributeError, TypeError):
            content = self._path(key).read_bytes()
            if content[:32] == self._seal(content[32:]):
                return _QuickUnpickler(io.BytesIO(content[32:])).load()
        return None

    def save(self, key: Any, code: Any) -> None:
        draft = Path(f"{self._stem}-{uuid.uuid4().hex}.tmp")
        with suppress(OSError, ImportError):
            from numba.core.serialize import dumps

            payload = dumps(code)
            try:
                draft.write_bytes(self._seal(payload) + payload)
                draft.replace(self._path(key))
            finally:
                draft.unlink(missing_ok=True)
