"""Opening a RecordIO set as large as MS1MV2, and turning records into normalised batches."""

import io
import json
import os
import struct
import subprocess
import sys
import tempfile
from itertools import repeat
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset

from benchmarks.timing import arguments, best_seconds, compare
from fairtrain.data.loading import batches
from fairtrain.data.settings import GeneratedData
from fairtrain.data.sources import open_faces
from fairtrain.data.splits import open_splits
from tests.data.layouts import picture, write_insightface

MS1M_IMAGES, MS1M_IDENTITIES = 5_822_653, 85_742
BATCH_SIZE, SIZE = 128, 112

# Each measurement has a process of its own, so that its peak memory is its own.
OPEN = """
import json, sys, time
from pathlib import Path
start = time.perf_counter()
from fairtrain.data.sources import open_faces
faces = open_faces(sys.argv[1])
faces.fingerprint
seconds = time.perf_counter() - start

def megabytes(field):
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    return int(status[field].split()[0]) / 1024

result = dict(seconds=seconds, peak=megabytes("VmHWM"), private=megabytes("RssAnon"), images=len(faces))
if threads := int(sys.argv[2]):
    import numpy as np
    from fairtrain.data.loading import batches
    before = megabytes("RssAnon")
    indices = np.random.default_rng(0).integers(len(faces), size=(40, 128))
    for _ in batches(faces, indices, 112, "cpu", None, threads):
        result["loader"] = max(result.get("loader", 0), megabytes("RssAnon") - before)
print(json.dumps(result))
"""


def opening(folder: Path, images: int, identities: int) -> None:
    labels = (np.arange(images) * identities // images).tolist()
    write_insightface(folder, repeat(picture(0, (1, 1), "PNG"), images), labels)

    def measure(threads: int = 0) -> dict[str, float]:
        result = json.loads(subprocess.check_output([sys.executable, "-c", OPEN, str(folder), str(threads)]))
        assert result["images"] == images
        return result

    for when in ("first", "later"):
        found = measure()
        print(
            f"Open {images:,} records, {when}: {found['seconds']:.2f} s with imports, "
            f"peak {found['peak']:.0f} MB, then {found['private']:.0f} MB that other processes cannot share",
            flush=True,
        )
    added = ", ".join(f"{measure(threads)['loader']:.0f} MB with {threads}" for threads in (1, 8))
    print(f"  The loader adds, by number of threads: {added}", flush=True)


class PlainRecords(Dataset):
    """What a careful researcher writes without mxnet or torchvision: Pillow, and a transform per image."""

    def __init__(self, folder: Path, flips: np.ndarray) -> None:
        self.offsets = dict(np.loadtxt(folder / "train.idx", np.int64).tolist())
        self.file, self.flips = (folder / "train.rec").open("rb"), flips

    def __getitem__(self, index: int) -> torch.Tensor:
        self.file.seek(self.offsets[index + 1])
        _, length = struct.unpack("<II", self.file.read(8))
        record = self.file.read(length)
        image = Image.open(io.BytesIO(record[24 + 4 * struct.unpack_from("<I", record)[0] :])).convert("RGB")
        if self.flips[index]:
            image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        # The steps of torchvision's ToTensor and Normalize.
        pixels = torch.from_numpy(np.array(image)).permute(2, 0, 1).contiguous()
        return pixels.float().div_(255).sub_(0.5).div_(0.5)


def loading(folder: Path, steps: int, device: str) -> None:
    # Too many images to be held in memory, so that we too decode each one every time.
    count, drawn = 8192, open_splits(GeneratedData(identities=64), selects=False).train
    encoded = []
    for pixels in drawn.read(np.arange(512), SIZE):
        Image.fromarray(pixels).save(buffer := io.BytesIO(), "JPEG", quality=95)
        encoded.append(buffer.getvalue())
    write_insightface(folder, encoded * (count // 512), (np.arange(count) // 64).tolist())
    random = np.random.default_rng(0)
    order, flips = random.permutation(count).reshape(-1, BATCH_SIZE)[:steps], random.random(count) < 0.5
    faces = open_faces(folder)
    plain = DataLoader(PlainRecords(folder, flips), batch_sampler=order.tolist(), pin_memory=device != "cpu")

    def ours():
        return batches(faces, order, SIZE, device, flips[order], threads=0)

    def theirs():
        return (batch.to(device, non_blocking=True) for batch in plain)

    for mine, other in zip(ours(), theirs(), strict=True):
        torch.testing.assert_close(mine, other, atol=1e-6, rtol=0)
    seconds = best_seconds(
        lambda: sum(map(len, ours())), lambda: sum(map(len, theirs())), repeats=5, device=device
    )
    mine, other = (1e6 * each / order.size for each in seconds)
    work = (
        f"RecordIO to normalised batches, one core, JPEGs of {np.mean(list(map(len, encoded))) / 1000:.1f} kB"
    )
    compare(work, mine, "DataLoader with Pillow", other, "µs an image")


def main() -> None:
    options = arguments(__doc__)
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as name:
        os.environ["FAIRTRAIN_CACHE"] = f"{name}/cache"
        loading(Path(name, "faces"), 8 if options.quick else 64, options.device)
        for part in (100,) if options.quick else (10, 1):
            opening(Path(name, f"part{part}"), MS1M_IMAGES // part, MS1M_IDENTITIES // part)


if __name__ == "__main__":
    main()
