"""Cartoon faces from numbers.

Only arithmetic that IEEE 754 rounds exactly is used, so every machine draws the same pixels.
Coordinates run from -1 to 1, with y downwards.
"""

from collections.abc import Sequence

import numpy as np

# What tells people apart. Each is about -1 to 1.
TRAITS = (
    *("face_width", "face_length", "hairline", "hair_volume", "hair_shade", "hair_tint"),
    *("eye_spacing", "eye_height", "eye_size", "eye_colour", "brow_height", "brow_slant"),
    *("brow_weight", "nose_width", "nose_length", "mouth_width", "mouth_height", "lip_weight"),
    *("lip_colour", "cheek_colour", "cheek_height", "skin_tint", "ear_size", "chin_shadow"),
)
# What differs between photographs of one person. Each is -1 to 1.
CONDITIONS = (
    *("shift_x", "shift_y", "zoom", "roll", "turn", "smile", "brightness", "side_light", "warmth"),
    *("wall_red", "wall_green", "wall_blue", "grain"),
)
# Each is 0 to 1.
APPEARANCE = ("tone", "long_hair", "child", "mask")
COLUMNS = (*TRAITS, *CONDITIONS, *APPEARANCE)

PIXELS_PER_CHUNK = 1 << 16  # keeps the layers in the processor's cache
GRAIN_PATTERNS = 4096


def draw(values: np.ndarray, size: int) -> np.ndarray:
    """RGB uint8 pixels of shape (faces, size, size, 3), from a float32 row of `COLUMNS` for each face."""
    pixels = np.empty((len(values), size, size, 3), np.uint8)
    grain = np.random.default_rng(0).random(3 * size * size + GRAIN_PATTERNS, np.float32) - 0.5
    step = max(1, PIXELS_PER_CHUNK // size**2)
    for start in range(0, len(values), step):
        face = dict(zip(COLUMNS, values[start : start + step].T[:, :, None, None], strict=True))
        canvas = _Canvas(face, size)
        _paint_head(canvas, face)
        _paint_features(canvas, face)
        for channel, plane in enumerate(_photograph(canvas, face, grain)):
            pixels[start : start + step, :, :, channel] = plane
    return pixels


Face = dict[str, np.ndarray]
Number = np.ndarray | float


class _Canvas:
    """Three colour planes, and each pixel's position on the head."""

    def __init__(self, face: Face, size: int) -> None:
        axis = (np.arange(size, dtype=np.float32) + 0.5) * (2 / size) - 1
        x = axis[None, None, :] - 0.055 * face["shift_x"]
        y = axis[None, :, None] - 0.055 * face["shift_y"]
        zoom, roll = 0.92 + 0.03 * face["zoom"], 0.06 * face["roll"]
        self.x, self.y = zoom * (x + roll * y), zoom * (y - roll * x)
        self.size = size
        self.planes = np.empty((3, *self.x.shape), np.float32)
        for plane, name in zip(self.planes, ("wall_red", "wall_green", "wall_blue"), strict=True):
            plane[:] = 0.65 + 0.08 * face[name]

    def ellipse(self, x: np.ndarray, y: np.ndarray, half_width: Number, half_height: Number) -> np.ndarray:
        """How much of each pixel lies inside, given its offsets from the centre."""
        radius = np.sqrt(np.square(x / half_width) + np.square(y / half_height))
        sharpness = np.minimum(half_width, half_height, dtype=np.float32) * (self.size / 2)
        return np.clip((1 - radius) * sharpness + 0.5, 0, 1)

    def paint(self, cover: np.ndarray, colour: Sequence[Number]) -> None:
        for plane, value in zip(self.planes, colour, strict=True):
            plane += cover * (value - plane)


def _skin(face: Face, shade: Number = 1.0) -> list[np.ndarray]:
    tone, tint = face["tone"], 0.04 * face["skin_tint"]
    return [
        shade * value for value in (0.96 - 0.4 * tone + tint, 0.8 - 0.42 * tone, 0.68 - 0.4 * tone - tint)
    ]


def _hair(face: Face) -> list[np.ndarray]:
    shade, tint = 0.12 * face["hair_shade"], 0.08 * face["hair_tint"]
    return [0.3 + shade + tint, 0.21 + shade, 0.16 + shade - tint]


def _paint_head(canvas: _Canvas, face: Face) -> None:
    x, y, long_hair = canvas.x, canvas.y, face["long_hair"]
    width = 0.6 + 0.07 * face["face_width"] + 0.03 * face["child"]
    length = 0.76 + 0.07 * face["face_length"] - 0.08 * face["child"]
    volume = 0.1 + 0.06 * face["hair_volume"] + 0.08 * long_hair
    hair = canvas.ellipse(x, y + 0.3 - 0.4 * long_hair, width + volume, 0.52 + volume + 0.35 * long_hair)
    canvas.paint(hair, _hair(face))
    ear = 0.11 + 0.04 * face["ear_size"]
    canvas.paint(canvas.ellipse(np.abs(x) - width, y - 0.05, ear, 1.5 * ear), _skin(face, 0.9))
    head = canvas.ellipse(x, y - 0.04, width, length)
    canvas.paint(head, _skin(face))
    canvas.paint(head * canvas.ellipse(x, y + 0.92 + 0.1 * face["hairline"], 0.9, 0.42), _hair(face))
    chin = head * canvas.ellipse(x, y - length - 0.04, 0.4, 0.17)
    canvas.paint(chin, _skin(face, 0.82 + 0.18 * face["chin_shadow"]))


def _paint_features(canvas: _Canvas, face: Face) -> None:
    child = face["child"]
    x, y = canvas.x - 0.03 * face["turn"], canvas.y - 0.05 * child
    side = np.abs(x)

    red, green, blue = _skin(face)
    blush = 0.11 * face["cheek_colour"]
    cheeks = canvas.ellipse(side - 0.36, y - 0.22 - 0.08 * face["cheek_height"], 0.14, 0.12)
    canvas.paint(cheeks, (red + 0.03, green - 0.12 - blush, blue - 0.08 - blush))

    eye_x, eye_y = side - 0.26 - 0.05 * face["eye_spacing"], y + 0.1 + 0.05 * face["eye_height"]
    eye, iris = 0.125 + 0.03 * face["eye_size"] + 0.02 * child, 0.2 * face["eye_colour"]
    canvas.paint(canvas.ellipse(eye_x, eye_y, eye, 0.7 * eye), (0.97, 0.97, 0.97))
    canvas.paint(canvas.ellipse(eye_x, eye_y, 0.6 * eye, 0.6 * eye), (0.2 - iris, 0.22, 0.25 + iris))
    brow_y = eye_y + 0.19 + 0.04 * face["brow_height"] + 0.35 * face["brow_slant"] * eye_x
    brow = 0.042 + 0.018 * face["brow_weight"] - 0.008 * child
    canvas.paint(canvas.ellipse(eye_x, brow_y, 0.16, brow), (0.14, 0.1, 0.08))

    nose_width = 0.09 + 0.04 * face["nose_width"] - 0.015 * child
    nose_length = 0.12 + 0.045 * face["nose_length"] - 0.03 * child
    canvas.paint(canvas.ellipse(x, y - 0.14, nose_width, nose_length), _skin(face, 0.7))

    mouth_y = y - 0.46 - 0.05 * face["mouth_height"] + 0.08 * child + (0.6 + 0.8 * face["smile"]) * x * x
    mouth = canvas.ellipse(x, mouth_y, 0.22 + 0.07 * face["mouth_width"], 0.06 + 0.025 * face["lip_weight"])
    canvas.paint(mouth, (0.62 + 0.2 * face["lip_colour"], 0.16, 0.22 - 0.1 * face["lip_colour"]))
    if face["mask"].any():
        canvas.paint(face["mask"] * canvas.ellipse(x, y - 0.44, 0.42, 0.27), (0.72, 0.8, 0.86))


def _photograph(canvas: _Canvas, face: Face, grain: np.ndarray) -> np.ndarray:
    """Light the planes, add the sensor's noise, and scale to 0..255."""
    planes = canvas.planes
    planes *= 0.95 + 0.08 * face["brightness"] + 0.1 * face["side_light"] * canvas.x
    planes[0] *= 1 + 0.025 * face["warmth"]
    planes[2] *= 1 - 0.025 * face["warmth"]
    starts = ((face["grain"].ravel() + 1) * (GRAIN_PATTERNS // 2)).astype(np.int64)
    noise = np.lib.stride_tricks.sliding_window_view(grain, 3 * canvas.size**2)[starts]
    planes += 0.05 * noise.reshape(-1, 3, canvas.size, canvas.size).swapaxes(0, 1)
    return np.clip(planes * 255 + 0.5, 0, 255)
