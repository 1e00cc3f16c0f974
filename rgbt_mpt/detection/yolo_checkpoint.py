"""A restricted reader for Ultralytics `.pt` checkpoints that never imports what a pickle names.

`torch.load(weights_only=True)` can execute code before torch 2.6 (CVE-2025-32434), and JetPack
ships 2.5. Here every class in the pickle becomes an inert record and tensors become NumPy arrays,
so the result is the same with any torch version.
"""

from __future__ import annotations

import pickle
import zipfile
from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rgbt_mpt.errors import BadInputError
from rgbt_mpt.frames import Array

_STORAGE_DTYPES = {
    "HalfStorage": "<f2",
    "FloatStorage": "<f4",
    "DoubleStorage": "<f8",
    "IntStorage": "<i4",
    "LongStorage": "<i8",
    "ByteStorage": "u1",
    "BoolStorage": "?",
}


@dataclass(frozen=True)
class Checkpoint:
    architecture: dict[str, Any]
    """The model's YAML definition."""
    class_names: dict[int, str]
    tensors: dict[str, Array]
    """Parameters and buffers, keyed as in `torch.nn.Module.state_dict`."""


def read_checkpoint(path: Path) -> Checkpoint:
    """Read the EMA model of the checkpoint at `path`, or its plain model if it has no EMA."""
    try:
        with zipfile.ZipFile(path) as archive:
            content = _RestrictedUnpickler(archive).load()
        model = content.get("ema") or content["model"]
        names = model.state["names"]
        names = names if isinstance(names, dict) else dict(enumerate(names))
        return Checkpoint(
            architecture=dict(model.state["yaml"]),
            class_names={int(index): str(name) for index, name in names.items()},
            tensors=dict(_iterate_tensors(model)),
        )
    except Exception as error:  # a malformed pickle can raise any exception type
        raise BadInputError(
            f"{path} is not an Ultralytics checkpoint ({type(error).__name__})"
        ) from None


class _Record:
    """Replaces an instance of any pickled class, and only stores its state."""

    state: Any

    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _RestrictedUnpickler(pickle.Unpickler):
    def __init__(self, archive: zipfile.ZipFile) -> None:
        (pickle_name,) = (name for name in archive.namelist() if name.endswith("/data.pkl"))
        super().__init__(archive.open(pickle_name))
        self._archive = archive
        self._storage_prefix = pickle_name.removesuffix(".pkl")

    def find_class(self, module: str, name: str) -> Any:
        # A pickle can set attributes of what it receives, so nothing mutable is shared.
        if (module, name) == ("collections", "OrderedDict"):
            return OrderedDict
        if (module, name) == ("torch._utils", "_rebuild_tensor_v2"):
            return lambda *arguments: _build_tensor(*arguments[:4])
        if (module, name) == ("torch._utils", "_rebuild_parameter"):
            return lambda tensor, *_: tensor
        if module == "torch" and name.endswith("Storage"):
            return _STORAGE_DTYPES[name]
        return type("Record", (_Record,), {})

    def persistent_load(self, identifier: Any) -> Array:
        _, dtype, key, *_ = identifier
        return np.frombuffer(self._archive.read(f"{self._storage_prefix}/{key}"), dtype)


def _build_tensor(
    storage: Array, offset: int, shape: tuple[int, ...], strides: tuple[int, ...]
) -> Array:
    """Copy a strided view of `storage`. `np.ndarray` rejects a view that exceeds its buffer."""
    dtype = np.dtype(storage.dtype.str)
    if dtype.str not in {np.dtype(code).str for code in _STORAGE_DTYPES.values()}:
        raise ValueError(f"unsupported tensor type {dtype}")
    byte_strides = [stride * dtype.itemsize for stride in strides]
    view: Array = np.ndarray(shape, dtype, storage, offset * dtype.itemsize, byte_strides)
    if view.size > storage.size:
        raise ValueError(f"a tensor of {view.size} elements exceeds its storage of {storage.size}")
    return view.copy()


def _iterate_tensors(module: _Record, prefix: str = "") -> Iterator[tuple[str, Array]]:
    for name, value in {**module.state["_parameters"], **module.state["_buffers"]}.items():
        if isinstance(value, np.ndarray):
            yield prefix + name, value
    for name, child in module.state["_modules"].items():
        if child is not None:
            yield from _iterate_tensors(child, f"{prefix}{name}.")
