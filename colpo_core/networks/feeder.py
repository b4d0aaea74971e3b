"""Reading and preparing photos fast enough for a network: on threads for a CPU, and in processes for a GPU."""

from __future__ import annotations

import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import cache, cached_property, partial
from itertools import islice
from typing import TYPE_CHECKING, TypeVar

from colpo_core.imaging.decode import BadImage, PlainJpeg, plain_jpeg
from colpo_core.imaging.preprocess import Prepared, Preprocessing, Source, content, prepare, prepare_decoded
from colpo_core.machine import compute_threads

if TYPE_CHECKING:
    from colpo_core.imaging.decoders import DecoderProcesses
    from colpo_core.networks.gpu_jpeg import GpuJpegDecoder

T = TypeVar("T")
R = TypeVar("R")

CPU_BATCH, GPU_BATCH = 32, 256
_FEWEST_FOR_PROCESSES = 64  # photos that repay starting them
_MOST_THREADS = 4  # more would only wait for the interpreter's lock
_REMOTE_THREADS = 8


class Feeder:
    def __init__(self, device: str, cores: int, remote: bool = False) -> None:
        """`remote` photos, on S3, are read on threads even where there is one core."""
        self.device, self.cores, self.batch = device, cores, CPU_BATCH if device == "cpu" else GPU_BATCH
        self._threads = _REMOTE_THREADS if remote else min(cores, _MOST_THREADS)
        # On one core, decoding beside the network would only spoil its cache.
        self._in_flight = 4 if device != "cpu" else min(self._threads, 2)
        self._processes: DecoderProcesses | None = None
        self._starting = threading.Lock()

    def in_batches(self, work: Callable[[list[T]], R], items: Iterable[T], size: int | None = None) -> Iterator[R]:
        """The result for each batch, in order. Several are worked on at once, so that their stages overlap."""
        left, running = iter(items), deque[Future[R]]()
        batches = iter(lambda: list(islice(left, size or self.batch)), [])
        if self._in_flight == 1:
            yield from map(work, batches)
            return
        with ThreadPoolExecutor(self._in_flight) as threads:
            for batch in batches:
                running.append(threads.submit(work, batch))
                if len(running) >= self._in_flight:
                    yield running.popleft().result()
            yield from (future.result() for future in running)

    def map(self, function: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """On this worker's cores. The function and the items have to be picklable."""
        if processes := self._processes_for(len(items)):
            return processes.map(function, items)
        with ThreadPoolExecutor(self._threads) as threads:
            return list((threads.map if min(self._threads, len(items)) > 1 else map)(function, items))

    def prepare(
        self, sources: Sequence[Source], preprocessing: Preprocessing, catalogued: bool = False
    ) -> list[Prepared | str]:
        """Each photo, or why it cannot be used. Only `catalogued` ones, which ingest has decoded, may go to the GPU."""
        elsewhere = self._processes_for(len(sources)) is not None
        on_gpu = catalogued and elsewhere and preprocessing.region in ("whole", "auto") and self.gpu_decoder is not None
        found = self.map(partial(_read, preprocessing, on_gpu, elsewhere), sources)
        if jpegs := {number: one for number, one in enumerate(found) if isinstance(one, PlainJpeg)}:
            for number, photo in zip(jpegs, self._on_gpu([*jpegs.values()], preprocessing), strict=True):
                found[number] = photo
        if elsewhere and preprocessing.region == "auto":
            pairs = zip(found, sources, strict=True)
            return [replace(one, source=source) if isinstance(one, Prepared) else str(one) for one, source in pairs]
        return found  # type: ignore[return-value]

    @cached_property
    def gpu_decoder(self) -> GpuJpegDecoder | None:
        if self.device == "cpu":
            return None
        from colpo_core.networks.gpu_jpeg import gpu_decoder

        return gpu_decoder(self.device)

    def _on_gpu(self, jpegs: list[PlainJpeg], preprocessing: Preprocessing) -> Sequence[Prepared | PlainJpeg | str]:
        assert self.gpu_decoder
        try:
            squares = self.gpu_decoder.decode(jpegs, preprocessing.size)
        except RuntimeError:  # It does not say for which file.
            return self.map(partial(_read, preprocessing, False, True), [one.content.tobytes() for one in jpegs])
        return self.map(partial(prepare_decoded, preprocessing=preprocessing), squares)

    def _processes_for(self, photos: int) -> DecoderProcesses | None:
        if photos < _FEWEST_FOR_PROCESSES or sys.platform != "linux":
            return None
        with self._starting:
            if self._processes is None and (self.device != "cpu" or self.cores > _MOST_THREADS):
                from colpo_core.imaging.decoders import DecoderProcesses

                self._processes = DecoderProcesses(max(1, self.cores - 1))
        return self._processes


def feeder_for(device: str, remote: bool = False) -> Feeder:
    """This process's one feeder, so that its decoding processes start once."""
    return _feeder(device, compute_threads(), remote)


_feeder = cache(Feeder)


def _read(preprocessing: Preprocessing, on_gpu: bool, elsewhere: bool, source: Source) -> Prepared | PlainJpeg | str:
    """Another process does not send the file back with the photo, since few photos are cropped."""
    try:
        data = content(source)
        if on_gpu and (jpeg := plain_jpeg(data, preprocessing.size)):
            return jpeg
        return replace(prepare(data, preprocessing), source=b"") if elsewhere else prepare(data, preprocessing)
    except BadImage as error:
        return str(error)
