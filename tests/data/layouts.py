"""Writers of the layouts that users hold, for tests and benchmarks."""

import csv
import io
import shutil
import struct
from pathlib import Path

import numpy as np
from PIL import Image

WRITTEN = Path(__file__).parent / "written"
MAGIC = struct.pack("<I", 0xCED7230A)
# RFW's folder names, lent to the London set's groups only so that the layout is RFW's.
RFW_FOLDERS = {"white": "Caucasian", "west_asian": "Indian", "east_asian": "Asian", "black": "African"}


def picture(seed, size=(112, 112), format="JPEG"):
    """An encoded image of smooth colours, different for each seed."""
    coarse = np.random.default_rng(seed).integers(0, 256, (4, 4, 3), np.uint8)
    buffer = io.BytesIO()
    Image.fromarray(coarse).resize(size, Image.Resampling.BILINEAR).save(buffer, format)
    return buffer.getvalue()


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def write_folder(root, people, images=2, size=(16, 16)):
    """A folder of `images` pictures for each of `people`, which may be `group/identity`."""
    for number, person in enumerate(people):
        for image in range(1, images + 1):
            put(root / person / f"{Path(person).name}_{image:04d}.jpg", picture([number, image], size))
    return root


def write_manifest(path, rows, header="identity"):
    """A manifest with a new picture, unlike any other manifest's, for each row of cells."""
    lines = [f"path,{header}"]
    for number, row in enumerate(rows):
        image = f"{path.stem}/{number}.png"
        put(path.parent / image, picture([number, *path.stem.encode()], (4, 4), "PNG"))
        lines.append(f"{image},{row}")
    return put(path, "\n".join(lines))


def frames(key, labels, image=b""):
    """One record as MXNet writes it, cut wherever its data holds the magic at a multiple of four."""
    if isinstance(labels, list):
        data = struct.pack(f"<IfQQ{len(labels)}f", len(labels), 0, key, 0, *labels) + image
    else:
        data = struct.pack("<IfQQ", 0, labels, key, 0) + image
    cuts = [at for at in range(0, len(data), 4) if data[at : at + 4] == MAGIC] if MAGIC in data else []
    parts = [data[start + 4 : end] for start, end in zip([-4, *cuts], [*cuts, len(data)], strict=True)]
    kinds = [1, *[2] * (len(cuts) - 1), 3] if cuts else [0]
    return b"".join(
        MAGIC + struct.pack("<I", kind << 29 | len(part)) + part + bytes(-len(part) % 4)
        for kind, part in zip(kinds, parts, strict=True)
    )


def write_records(folder, records):
    """`train.rec` and `train.idx`, from (key, labels, image) in the order of writing."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "train.rec").open("wb") as rec, (folder / "train.idx").open("w") as idx:
        offset = 0
        for record in records:
            idx.write(f"{record[0]}\t{offset}\n")
            offset += rec.write(frames(*record))
    return folder


def write_insightface(folder, images, labels):
    """The usual layout: the images from key 1, then record 0, then a record for each run of labels."""
    end = len(labels) + 1
    starts = (np.flatnonzero(np.diff(labels, prepend=-1)) + 1).tolist()

    def records():
        for key, (image, label) in enumerate(zip(images, labels, strict=True), 1):
            yield key, [label, 1], image
        yield 0, [end, end + len(starts)]
        for key, run in enumerate(zip(starts, [*starts[1:], end], strict=True), end):
            yield key, list(run)

    write_records(folder, records())
    put(folder / "property", f"{len(set(labels))},112,112")
    return folder


def write_rfw_pairs(root, race, people):
    """Ten folds of three genuine and three impostor pairs, among people who have two images each."""
    lines = []
    for fold in range(10):
        chosen = [(3 * fold + pair) % len(people) for pair in range(3)]
        lines += [f"{people[i]}\t1\t2\n" for i in chosen]
        lines += [f"{people[i]}\t1\t{people[i - 1 - fold % (len(people) - 1)]}\t2\n" for i in chosen]
    put(root / f"txts/{race}/{race}_pairs.txt", "".join(lines))


def pack_london(london, folder):
    """The London set as a BUPT-style RecordIO set, and other people of it laid out as RFW with landmarks.

    Returns the two paths, for `data.source` and `data.test`.
    """
    with (london / "manifest.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["ethnicity"] in RFW_FOLDERS]
    with (london / "landmarks.csv").open() as file:
        landmarks = {path: points for path, *points in csv.reader(file)}
    rfw, tested = folder / "rfw/test", set()
    for ethnicity, race in RFW_FOLDERS.items():
        everyone = sorted({row["identity"] for row in rows if row["ethnicity"] == ethnicity})
        people = everyone[: min(10, len(everyone) // 2)]
        tested.update(people)
        names, marks = [], []
        for label, person in enumerate(people):
            (rfw / f"data/{race}/m.{person}").mkdir(parents=True)
            for number, expression in enumerate(("neutral", "smiling"), 1):
                loose, name = f"loose/{person}/{person}_{expression}.jpg", f"m.{person}_{number:04d}.jpg"
                shutil.copyfile(london / loose, rfw / f"data/{race}/m.{person}/{name}")
                names.append(f"{name}\t{label}\n")
                marks.append("\t".join([f"/{race}/m.{person}/{name}", str(label), *landmarks[loose]]) + "\n")
        put(rfw / f"txts/{race}/{race}_images.txt", "".join(names))
        put(rfw / f"txts/{race}/{race}_lmk.txt", "".join(marks))
        put(rfw / f"txts/{race}/{race}_people.txt", "".join(f"m.{person}\t2\n" for person in people))
        write_rfw_pairs(rfw, race, [f"m.{person}" for person in people])

    rows = [row for row in rows if row["identity"] not in tested]
    labels = np.unique([row["identity"] for row in rows], return_inverse=True)[1].tolist()
    train = write_insightface(folder / "train", [(london / row["path"]).read_bytes() for row in rows], labels)
    codes = [list(RFW_FOLDERS).index(row["ethnicity"]) for row in rows]
    lines = [
        f"{row['path']}\t{label}\t{code}\n" for row, label, code in zip(rows, labels, codes, strict=True)
    ]
    put(train / "train_balancedface.lst", "".join(lines))
    return train, rfw.parent
