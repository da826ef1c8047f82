"""Transactions, for both forms."""

from __future__ import annotations

from ctypes import c_void_p, pointer

from . import _abi, _args, _results
from ._call import Call, Resource, already_done
from ._library import lib
from .errors import Closed
from .values import Stat


class BaseTransaction(Resource):
    results: list[Stat]
    """After the commit, the metadata that each step left, in order."""

    def __init__(self, session: Resource, sequencer: str | None, timeout: float | None) -> None:
        super().__init__(session)
        self._timeout_ms = _args.call_milliseconds(timeout)
        self.results = []
        self._guard = None if sequencer is None else _args.sequencer(sequencer)
        self._steps: list[_abi.Step] = []
        self._ended = False

    def __repr__(self) -> str:
        return f"<Transaction steps={len(self._steps)}{' ended' if self._ended else ''}>"

    def check(
        self, path: _args.Path, *, if_generation: int | None = None, sequencer: str | None = None
    ) -> None:
        """Require that the node exists, or has that generation; 0 requires that it does not exist."""
        self._add(_abi.STEP_CHECK, path, b"", _args.change(if_generation, sequencer))

    def check_tree(self, path: _args.Path, *, if_revision: int) -> None:
        """Require that nothing at or under a path has changed since it had a Tree's `revision`."""
        options = _args.change(_args.integer("if_revision", if_revision), None)
        self._add(_abi.STEP_CHECK_TREE, path, b"", options)

    def write(
        self,
        path: _args.Path,
        data: _args.Data,
        *,
        if_generation: int | None = None,
        sequencer: str | None = None,
    ) -> None:
        """Add a write, as in `Session.write`. A sequencer guards the whole transaction."""
        self._add(_abi.STEP_WRITE, path, _args.data("data", data), _args.change(if_generation, sequencer))

    def delete(
        self,
        path: _args.Path,
        *,
        recursive: bool = False,
        if_generation: int | None = None,
        sequencer: str | None = None,
    ) -> None:
        """Add a delete, as in `Session.delete`. A sequencer guards the whole transaction."""
        self._add(_abi.STEP_DELETE, path, b"", _args.change(if_generation, sequencer, recursive))

    def _add(self, kind: int, path: _args.Path, data: bytes, options: _abi.ChangeOptions) -> None:
        self._require_open()
        self._steps.append(_abi.Step(kind, _args.path(path), data, len(data), pointer(options)))

    def _require_open(self) -> None:
        if self._ended:
            raise Closed("the transaction has ended: start another with Session.transaction()")

    def _exit_block(self, error: BaseException | None) -> Call[None]:
        count = len(self._steps)
        if self._guard:
            self._attach_guard()
        self._ended = True
        if error is not None or not self._steps:
            return already_done(None)
        steps = (_abi.Step * len(self._steps))(*self._steps)

        def take(op: c_void_p) -> None:
            self.results = _results.take_stats(op, len(steps))[:count]

        return Call(lib.transaction_start, (self._session._handle, steps, len(steps), self._timeout_ms), take)

    def _attach_guard(self) -> None:
        """Put the transaction's sequencer on a step, which is the only place that the library has for one.

        If every step has a sequencer of its own, a check of the root is added to carry it.
        """
        if all(step.options[0].sequencer for step in self._steps):
            self.check("/")
        free = next(step for step in self._steps if not step.options[0].sequencer)
        free.options[0].sequencer = self._guard
