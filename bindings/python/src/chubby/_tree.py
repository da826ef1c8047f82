"""Turns a chubby_tree into a Tree, or applies it to one."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Mapping
from ctypes import POINTER, c_void_p, cast
from typing import Any, TypeVar

from . import _abi, _results
from ._library import lib
from .values import Stat, Tree

T = TypeVar("T")

Layer = dict[str, Any]  # None stands for a path that was deleted

_NODE = struct.Struct(f"PNP{_results.DETAILS.size}s")  # chubby_node
_KIND = struct.Struct("Q16xQ4x?")  # the instance, size and is_dir of a chubby_details


class Layers(Mapping[str, T]):
    """A mapping that never changes, and from which a changed one can be made without copying it.

    A thread may be iterating over a follower's files when the next change comes, so they cannot be updated in
    place. A change is instead a new layer over the old ones. Layers of about the same size are merged, so
    there are few, and each entry is copied only a few times.
    """

    def __init__(self, layers: tuple[Layer, ...], length: int) -> None:
        self._layers, self._length = layers, length

    def changed(self, top: Layer) -> Layers[T]:
        if not top:
            return self
        length = self._length + sum((value is not None) - (path in self) for path, value in top.items())
        layers = list(self._layers)
        while layers and len(layers[-1]) <= 2 * len(top):
            top = {**layers.pop(), **top}
        if not layers:
            top = {path: value for path, value in top.items() if value is not None}
        return type(self)((*layers, top), length)

    def _find(self, path: object) -> Any:
        for layer in reversed(self._layers):
            if path in layer:
                return layer[path]
        return None

    def _convert(self, value: Any) -> T:
        return value  # type: ignore[no-any-return]

    def __getitem__(self, path: str) -> T:
        if (value := self._find(path)) is None:
            raise KeyError(path)
        return self._convert(value)

    def __contains__(self, path: object) -> bool:
        return self._find(path) is not None

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[str]:
        merged: Layer = {}
        for layer in self._layers:
            merged.update(layer)
        return iter(sorted([path for path, value in merged.items() if value is not None]))

    def __repr__(self) -> str:
        return repr(dict(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


class Stats(Layers[Stat]):
    """It holds each chubby_details as bytes, since most programs look at few."""

    def _convert(self, value: Any) -> Stat:
        return _results.stat(value)


def _unpack(pointer: Any) -> tuple[Layer, Layer, _abi.Tree]:
    """Return the contents and the details by path, and the rest. It frees the block."""
    base = cast(pointer, c_void_p).value or 0
    block = _results.block(pointer, pointer[0].block_size)
    head = _abi.Tree.from_buffer_copy(block)
    start = (cast(head.nodes, c_void_p).value or 0) - base
    files: Layer = {}
    stats: Layer = {}
    for text, length, data, details in _NODE.iter_unpack(block[start : start + head.count * _NODE.size]):
        instance, size, is_dir = _KIND.unpack_from(details)
        path = block[text - base : text - base + length].decode()
        stats[path] = details if instance else None
        if instance and not is_dir:
            files[path] = block[data - base : data - base + size]
        elif not head.whole:
            files[path] = None
    return files, stats, head


def take(op: c_void_p) -> Tree:
    pointer = POINTER(_abi.Tree)()
    _results.check(lib.op_take_tree(op, pointer))
    files, stats, head = _unpack(pointer)
    return Tree(files, Stats((stats,), len(stats)), head.revision, False)


def updated(last: Tree | None, pointer: Any, stale: bool) -> Tree:
    """Apply what a follower gave when it was asked for the changes since `last`."""
    files, stats, head = _unpack(pointer)
    if head.whole or last is None:
        return Tree(Layers((files,), len(files)), Stats((stats,), len(stats)), head.revision, stale)
    assert isinstance(last.files, Layers) and isinstance(last.stats, Stats)
    return Tree(last.files.changed(files), last.stats.changed(stats), head.revision, stale)
