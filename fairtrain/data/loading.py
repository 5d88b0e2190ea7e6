"""From a set of faces to normalised batches on a device."""

import os
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor

from fairtrain.data.faceset import FaceSet

HELD_SET_BYTES = 256 << 20
HELD_TOTAL_BYTES = 512 << 20
MAX_DEFAULT_THREADS = 8

_held: OrderedDict[tuple[str, int], np.ndarray] = OrderedDict()


def batches(
    faces: FaceSet,
    index_batches: Sequence[np.ndarray],
    size: int,
    device: torch.device | str,
    flips: Sequence[np.ndarray] | None = None,
    threads: int | None = None,
) -> Iterator[Tensor]:
    """A float32 (batch, 3, size, size) tensor in [-1, 1], channels-last, for each array of indices.

    `flips` has a boolean array for each batch that says which images to mirror. `threads` decode ahead of
    the caller; by default there are none on a CPU, whose cores are better spent on the network.
    """
    device = torch.device(device)
    on_gpu = device.type == "cuda"
    if threads is None:
        threads = default_threads(device)
    held = _hold(faces, size) if len(faces) * size * size * 3 <= HELD_SET_BYTES else None

    def load(number: int) -> Tensor:
        indices = np.asarray(index_batches[number])
        pixels = faces.read(indices, size) if held is None else held[indices]
        if flips is not None:
            _mirror(pixels, np.flatnonzero(np.asarray(flips[number])))
        return torch.from_numpy(pixels)

    for pixels in _ahead(load, len(index_batches), threads):
        if on_gpu:
            # Pinned in this thread, whose current GPU is the right one. Bytes cross, not floats.
            pixels = pixels.pin_memory().to(device, non_blocking=True)
        yield pixels.permute(0, 3, 1, 2).to(device, torch.float32).sub_(127.5).div_(127.5)


def inference_batch_size(size: int, device: torch.device) -> int:
    """A CPU is fastest while a batch's activations stay in its cache."""
    return max(8, 64 * 32**2 // size**2) if device.type == "cpu" else 256


def default_threads(device: torch.device) -> int:
    return min(MAX_DEFAULT_THREADS, os.cpu_count() or 1) if device.type == "cuda" else 0


def _mirror(pixels: np.ndarray, chosen: np.ndarray) -> None:
    # A channel at a time: NumPy is several times slower when its innermost loop is three bytes long.
    for channel in range(3):
        pixels[chosen, :, :, channel] = pixels[chosen, :, ::-1, channel]


def _hold(faces: FaceSet, size: int) -> np.ndarray:
    """All of a small set's pixels, decoded once in a process, however many runs use them."""
    key = (faces.fingerprint, size)
    if key not in _held:
        _held[key] = faces.read(np.arange(len(faces)), size)
    _held.move_to_end(key)
    while sum(pixels.nbytes for pixels in _held.values()) > HELD_TOTAL_BYTES:
        _held.popitem(last=False)
    return _held[key]


def _ahead(load: Callable[[int], Tensor], count: int, threads: int) -> Iterator[Tensor]:
    """`load(0)`, `load(1)`, ... in order. Threads suffice, as reading and decoding release the GIL."""
    if threads == 0:
        yield from map(load, range(count))
        return
    pool = ThreadPoolExecutor(threads, thread_name_prefix="loader")
    waiting: deque[Future[Tensor]] = deque()
    try:
        for number in range(count):
            waiting.append(pool.submit(load, number))
            if len(waiting) > threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
