"""One iterator for `for` and `async for`, over the results of a stateful stream processor."""

import threading
from collections import deque
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

Item = TypeVar("Item")

_END = object()


class ChunkReader(NamedTuple):
    """Two ways to get a stream's next chunk. At its end they raise StopIteration and StopAsyncIteration."""

    read: Callable[[], Any]
    read_async: Callable[[], Awaitable[Any]]


def create_chunk_reader(chunks: Iterable[Any] | AsyncIterable[Any]) -> ChunkReader:
    """Return a reader of `chunks`. Under `async for`, a blocking iterable is read on another thread."""
    is_async = isinstance(chunks, AsyncIterable)
    iterator: Any = aiter(chunks) if isinstance(chunks, AsyncIterable) else iter(chunks)
    pending_reads: list[Any] = []  # at most one task

    def read() -> Any:
        if is_async:
            raise TypeError("chunks is an asynchronous iterable, so the loop must be `async for`")
        return next(iterator)

    async def read_async() -> Any:
        import asyncio  # only asynchronous programs pay for this import

        # The read is a task of its own. Cancelling it at a timeout would end an asynchronous generator, or
        # drop the chunk that the thread is waiting for.
        while not (pending_reads and pending_reads[0].done()):
            if not pending_reads:
                awaitable = anext(iterator, _END) if is_async else asyncio.to_thread(next, iterator, _END)
                pending_reads.append(asyncio.ensure_future(awaitable))
            await asyncio.wait(pending_reads)
        if (chunk := pending_reads.pop().result()) is _END:
            raise StopAsyncIteration
        return chunk

    return ChunkReader(read, read_async)


class StreamIterator(Iterator[Item], AsyncIterator[Item]):
    """Yields the items of `process(chunk)` for each chunk, and then those of `flush()`.

    An error of the reader is raised after the flushed items. Unlike a generator, the iterator can go on after
    Ctrl-C, a cancelled wait or an error of `process`.
    """

    def __init__(
        self, reader: ChunkReader, process: Callable[[Any], list[Item]], flush: Callable[[], list[Item]]
    ) -> None:
        self._reader, self._process, self._flush = reader, process, flush
        self._items: deque[Item] = deque()
        self._error: Exception | None = None
        self._has_ended = False
        self._lock = threading.RLock()

    def __next__(self) -> Item:
        with self._lock:
            while not (self._items or self._has_ended):
                try:
                    chunk = self._reader.read()
                except Exception as error:
                    self._end_stream(error)
                else:
                    self._items.extend(self._process(chunk))
            return self._pop_item(StopIteration)

    async def __anext__(self) -> Item:
        while not (self._items or self._has_ended):
            try:
                chunk = await self._reader.read_async()
            except Exception as error:
                self._end_stream(error)
            else:
                self._items.extend(self._process(chunk))
        return self._pop_item(StopAsyncIteration)

    def _end_stream(self, error: Exception) -> None:
        self._error = None if isinstance(error, StopIteration | StopAsyncIteration) else error
        self._has_ended = True
        self._items.extend(self._flush())

    def _pop_item(self, stop_type: type[Exception]) -> Item:
        if self._items:
            return self._items.popleft()
        error, self._error = self._error, None
        raise error or stop_type
