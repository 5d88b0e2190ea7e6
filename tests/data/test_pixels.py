import io

import numpy as np
import pytest
from PIL import Image

from fairtrain.data.alignment import TEMPLATE
from fairtrain.data.sources import open_faces
from fairtrain.errors import InputError
from tests.data.layouts import picture, put, write_insightface

UPRIGHT = Image.open(io.BytesIO(picture(0, (150, 260), "PNG")))
POINTS = TEMPLATE + np.array([20, 130])
# How an upright image is stored under each EXIF orientation.
STORED = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}
GREY = np.arange(256, dtype=np.uint8).reshape(16, 16)


def encoded(image, format="PNG", **options):
    image.save(buffer := io.BytesIO(), format, **options)
    return buffer.getvalue()


def turned(orientation, format="PNG"):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return encoded(UPRIGHT.transpose(STORED[orientation]), format, exif=exif, quality=100)


def after_a_comment(jpeg):
    return jpeg[:2] + b"\xff\xfe" + (5002).to_bytes(2, "big") + b" " * 5000 + jpeg[2:]


def after_the_pixels(png):
    start = png.index(b"eXIf") - 4
    end = start + 12 + int.from_bytes(png[start : start + 4], "big")
    return png[:start] + png[end:-12] + png[start:end] + png[-12:]


@pytest.mark.parametrize(
    "data",
    [
        turned(6, "JPEG"),
        after_a_comment(turned(6, "JPEG")),
        turned(8),
        after_the_pixels(turned(8)),
        turned(6, "WEBP"),
        encoded(UPRIGHT.transpose(STORED[6]), "TIFF", tiffinfo={0x0112: 6}),
    ],
    ids=range(6),
)
def test_orientation_is_found_wherever_it_is(data, tmp_path):
    put(tmp_path / "a/1.png", encoded(UPRIGHT))
    put(tmp_path / "a/2.jpg", data)
    faces = open_faces(tmp_path)
    upright, other = faces.read([0, 1], 32).astype(int)
    assert np.abs(upright - other).mean() < 2
    assert faces.images.stored_size(1) == UPRIGHT.size


def stored_points(orientation):
    """Where the landmarks lie in the stored image, found by turning an image of each."""
    points = []
    for x, y in POINTS.round().astype(int):
        dot = Image.new("L", UPRIGHT.size)
        dot.putpixel((x, y), 255)
        points.append(dot.transpose(STORED[orientation]).getbbox()[:2])
    return np.array(points)


def with_landmarks(folder, images):
    lines = ["path,identity,x1,y1,x2,y2,x3,y3,x4,y4,x5,y5"]
    for number, (data, points) in enumerate(images):
        put(folder / f"{number}.png", data)
        lines.append(f"{number}.png,a," + ",".join(map(str, points.ravel())))
    return open_faces(put(folder / "list.csv", "\n".join(lines)))


@pytest.mark.parametrize("orientation", STORED)
@pytest.mark.parametrize("stored", [False, True])
def test_landmarks_turn_with_their_image(orientation, stored, tmp_path):
    images = [(turned(each), stored_points(each) if stored else POINTS.round()) for each in (6, orientation)]
    faces = with_landmarks(tmp_path, [(encoded(UPRIGHT), POINTS.round()), *images])
    upright, *others = faces.read(range(3), 112)
    assert all(np.array_equal(upright, other) for other in others)


def test_landmarks_that_fit_a_mirrored_image_either_way_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"0\.png is turned or mirrored.*without an EXIF orientation"):
        with_landmarks(tmp_path, [(turned(2), POINTS)])


@pytest.mark.parametrize(
    "deepen",
    [
        *(lambda grey, by=by: grey.astype(np.uint16) * by for by in (1, 4, 16, 64, 257)),
        lambda grey: grey.astype(np.int32) * 4,
        lambda grey: grey.astype(np.float32),
        lambda grey: grey.astype(np.float32) / 255,
    ],
)
def test_deep_images_read_as_their_eight_bit_originals(deepen, tmp_path):
    originals = np.stack([GREY, GREY // 5])  # a dark image is not brightened
    for number, grey in enumerate(originals):
        put(tmp_path / f"a/{number}.tif", encoded(Image.fromarray(deepen(grey)), "TIFF"))
    assert np.array_equal(open_faces(tmp_path).read([0, 1], 16)[..., 0], originals)


@pytest.mark.parametrize(
    "values",
    [GREY.astype(np.uint16) * 4, GREY.astype(np.float32) - 128, np.full((16, 16), np.nan, np.float32)],
)
def test_deep_images_of_unknown_range_are_refused(values, tmp_path):
    put(tmp_path / "a/full.png", encoded(Image.fromarray(GREY.astype(np.uint16) * 257)))
    put(tmp_path / "a/odd.tif", encoded(Image.fromarray(values), "TIFF"))
    with pytest.raises(InputError, match=r"odd\.tif.*8 bits a channel"):
        open_faces(tmp_path)


def test_ten_bits_in_colour_or_in_a_record_are_refused(tmp_path):
    ten_bits = GREY.astype(np.uint16) * 4
    put(tmp_path / "colour/a/1.ppm", b"P6 16 16 65535 " + ten_bits.repeat(3).astype(">u2").tobytes())
    write_insightface(tmp_path / "records", [encoded(Image.fromarray(ten_bits))], [0])
    for name in ("colour", "records"):
        with pytest.raises(InputError, match="would be black"):
            open_faces(tmp_path / name).read([0], 16)
