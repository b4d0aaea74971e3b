"""Reading and preparing photos fast enough for a network: on threads for a CPU, and in processes for a GPU."""

from __future__ import annotations

import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import cache, cached_property, partial
from itertools import islice, repeat
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from colpo_core.imaging.decode import BadImage, PlainJpeg, plain_jpeg
from colpo_core.imaging.preprocess import WHOLE_FRAME, Prepared, Preprocessing, Source, content, prepare
from colpo_core.imaging.usability import measure, median_colour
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
        # A network keeps a few cores busy, and decoding beside it would only spoil its cache and delay Ctrl-C.
        self._in_flight = 4 if device != "cpu" else 2 if remote or cores > _MOST_THREADS else 1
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

    def map(self, function: Callable[[T], R], items: Sequence[T] | np.ndarray) -> list[R]:
        """On this worker's cores. The function and the items have to be picklable, and an array's rows travel best."""
        if processes := self._processes_for(len(items)):
            return processes.map(function, items)
        with ThreadPoolExecutor(self._threads) as threads:
            return list((threads.map if min(self._threads, len(items)) > 1 else map)(function, items))

    def prepare(
        self, sources: Sequence[Source], preprocessing: Preprocessing, catalogued: bool = False
    ) -> list[Prepared | str]:
        """Each photo, or why it cannot be used. Only `catalogued` ones, which ingest has decoded, may go to the GPU."""
        if self._processes_for(len(sources)) is None:
            return self.map(partial(_prepare, preprocessing), sources)
        only_resized = preprocessing.region in ("whole", "auto") and not preprocessing.denoise
        on_gpu = catalogued and only_resized and self.gpu_decoder is not None
        found = self.map(partial(_prepare_elsewhere, preprocessing, on_gpu), sources)
        decoded = iter(self._on_gpu([one for one in found if isinstance(one, PlainJpeg)], preprocessing))
        photos = (next(decoded) if isinstance(one, PlainJpeg) else one for one in found)
        pairs = zip(photos, sources if preprocessing.region == "auto" else repeat(b""), strict=False)
        return [one if isinstance(one, str) else replace(one, source=source) for one, source in pairs]

    @cached_property
    def gpu_decoder(self) -> GpuJpegDecoder | None:
        if self.device == "cpu":
            return None
        from colpo_core.networks.gpu_jpeg import gpu_decoder

        return gpu_decoder(self.device)

    def _on_gpu(self, jpegs: list[PlainJpeg], preprocessing: Preprocessing) -> list[Prepared | str]:
        if not (jpegs and self.gpu_decoder):
            return []
        try:
            squares = self.gpu_decoder.decode(jpegs, preprocessing.size)
        except RuntimeError:  # It does not say for which file.
            return self.map(partial(_prepare, preprocessing), [bytes(one.content) for one in jpegs])
        measures, colours = (np.array(each, np.float32) for each in zip(*self.map(_measured, squares), strict=True))
        return list(map(Prepared, squares, repeat(WHOLE_FRAME), repeat(None), measures, colours))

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


def _prepare(preprocessing: Preprocessing, source: Source) -> Prepared | str:
    try:
        return prepare(content(source), preprocessing)
    except BadImage as error:
        return str(error)


def _prepare_elsewhere(preprocessing: Preprocessing, on_gpu: bool, source: Source) -> Prepared | PlainJpeg | str:
    """The file does not travel back with the photo. The few that are cropped read it again."""
    try:
        data = content(source)
        jpeg = plain_jpeg(data, preprocessing.size) if on_gpu else None
        return jpeg or replace(prepare(data, preprocessing), source=b"")
    except BadImage as error:
        return str(error)


def _measured(pixels: np.ndarray) -> tuple[list[float], list[float]]:
    """As lists, which are quicker to unpickle."""
    return measure(pixels).tolist(), median_colour(pixels).tolist()
