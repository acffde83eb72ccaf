"""A `Daemon.Stream` for threads. `Connection.stream` is the same for an event loop."""

import contextlib
import threading
import time
from collections.abc import Iterator
from typing import Any

import grpc

from capd.client.line import Line, patience_after_silence
from capd.client.resuming import STREAM, Attempts
from capd.core import errors
from capd.core.ledger import END, LEAVE, Ledger, framed
from capd.core.metadata import ERROR_KEY, Envelope
from capd.core.wire_errors import from_wire
from capd.protos import daemon_pb2

_RETRY_SECONDS = 0.05


class BlockingStream:
    """Iterate over it for the responses, and `cancel` it afterwards."""

    def __init__(
        self,
        line: Line[grpc.Channel],
        patience: float,
        call: daemon_pb2.Call,
        requests: Iterator[bytes],
    ) -> None:
        self._line = line
        self._patience = patience
        self._metadata = Envelope(call.token).to_metadata()
        self._ledger = Ledger()
        self._attempts = Attempts(call, self._ledger)
        self._changed = threading.Condition()
        self._connection: object = None
        self._leaving = False
        self._failure: errors.Error | None = None
        self._keeper = threading.Thread(
            target=self._keep_connected, name="capd-stream", daemon=True
        )
        self._keeper.start()
        threading.Thread(target=self._feed, args=(requests,), name="capd-feed", daemon=True).start()

    def __iter__(self) -> Iterator[bytes]:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._ledger.inbox or self._leaving)
                if not self._ledger.inbox:
                    if self._failure:
                        raise self._failure
                    return
                taken = self._ledger.take()
                self._changed.notify_all()
            if isinstance(taken, memoryview):
                yield bytes(taken)
            elif taken.HasField("error"):
                raise from_wire(taken.error)
            else:
                return

    def cancel(self) -> None:
        with self._changed:
            self._leaving = True
            self._changed.notify_all()

    def wait(self, seconds: float) -> None:
        """Until the daemon has heard of the cancellation."""
        self._keeper.join(seconds)

    def _feed(self, requests: Iterator[bytes]) -> None:
        for request in requests:
            if not self._send(framed(request)):
                return
        self._send(END)

    def _send(self, frame: bytes) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._ledger.has_room or self._leaving)
            self._ledger.put(frame)
            self._changed.notify_all()
            return not self._leaving

    def _keep_connected(self) -> None:
        give_up = time.monotonic() + self._patience
        try:
            while True:
                heard, cause = self._exchange()
                if heard and self._line.is_silence(cause):
                    self._line.fell_silent()
                    give_up = time.monotonic() + patience_after_silence(self._patience)
                elif heard:
                    give_up = time.monotonic() + self._patience
                if self._leaving or self._ledger.heard_end:
                    return
                if time.monotonic() > give_up or (heard and not self._attempts.may_retry()):
                    raise errors.Unavailable(f"The daemon cannot be reached ({cause}).")
                time.sleep(_RETRY_SECONDS)
        except errors.Error as error:
            self._failure = error
        except ValueError:  # the channel is closed
            pass
        finally:
            self.cancel()

    def _exchange(self) -> tuple[bool, str]:
        """One connection's part. Whether the daemon answered on it, and why it ended."""
        with self._changed:
            connection = self._connection = object()
            first = self._attempts.first_frame()
        heard = False
        open_call: Any = self._line.channel.stream_stream(STREAM)
        responses = open_call(self._frames(first, connection), metadata=self._metadata)
        try:
            for data in responses:
                heard = self._attempts.answered = True
                with self._changed:
                    self._ledger.receive(data)
                    self._leaving |= self._ledger.heard_end
                    self._changed.notify_all()
        except grpc.RpcError as error:
            with contextlib.suppress(KeyError):
                kind = dict(responses.trailing_metadata() or ())[ERROR_KEY]
                raise errors.from_kind(kind, error.details() or "") from None
            return heard, error.details() or error.code().name
        finally:
            responses.cancel()
            with self._changed:
                self._connection = None
                self._changed.notify_all()
        return heard, "it ended the stream"

    def _frames(self, first: bytes, connection: object) -> Iterator[bytes]:
        frame: bytes | None = first
        while frame is not None:
            yield frame
            with self._changed:
                frame = None
                while self._connection is connection and not self._leaving:
                    if frame := self._ledger.next_frame():
                        break
                    self._changed.wait()
        if self._leaving:
            yield LEAVE
