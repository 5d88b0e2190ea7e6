"""Augmentations of a whole batch, by kornia.

Each takes RGB in [0, 1], and for each image a row of numbers that are uniform in [0, 1). All of its chance
comes from those, so an image is augmented alike on any device and with any number of workers.
"""

import math
from collections.abc import Callable, Mapping

import numpy as np
import torch
from kornia import color, enhance, filters, geometry
from torch import Tensor

DRAWS = 6  # the most that one augmentation needs for an image
FILTERS = ("nearest", "bilinear", "area", "bicubic")


def _between(low: float, high: float, draws: np.ndarray, like: Tensor) -> Tensor:
    return torch.from_numpy(low + (high - low) * draws).to(like)


def _rectangles(images: Tensor, draws_N4: np.ndarray, least: float, most: float) -> Tensor:
    """Masks with an area between those shares, and an aspect ratio log-uniform in 3/4 to 4/3."""
    size, area = images.shape[-1], least + (most - least) * draws_N4[:, 0]
    ratio = ((4 / 3) ** (2 * draws_N4[:, 1] - 1)).clip(area, 1 / area)
    sides_N2 = np.rint(size * np.sqrt(np.stack([area / ratio, area * ratio], 1)))
    starts_N2 = np.floor(draws_N4[:, 2:4] * (size - sides_N2 + 1))
    offsets_N2S = np.arange(size) - starts_N2[..., None]
    inside_N2S = torch.from_numpy((offsets_N2S >= 0) & (offsets_N2S < sides_N2[..., None])).to(images.device)
    return inside_N2S[:, :1, :, None] & inside_N2S[:, 1:, None, :]


def _warp(images: Tensor, shifts_N2: Tensor, scales_N: Tensor, degrees_N: Tensor) -> Tensor:
    size = images.shape[-1]
    centres_N2 = torch.full_like(shifts_N2, (size - 1) / 2)
    matrices = geometry.get_affine_matrix2d(
        size * shifts_N2, centres_N2, scales_N[:, None].expand(-1, 2), degrees_N
    )
    return geometry.warp_affine(images, matrices[:, :2], (size, size), padding_mode="border")


def crop(images: Tensor, draws: np.ndarray) -> Tensor:
    return images * _rectangles(images, draws, 0.2, 1)


def cutout(images: Tensor, draws: np.ndarray) -> Tensor:
    return images * ~_rectangles(images, draws, 0.02, 0.2)


def rescale(images: Tensor, draws: np.ndarray) -> Tensor:
    scales_N = _between(0.8, 1.2, draws[:, 0], images)
    return _warp(images, _between(-0.05, 0.05, draws[:, 1:3], images), scales_N, 0 * scales_N)


def rotate(images: Tensor, draws: np.ndarray) -> Tensor:
    degrees_N = _between(-20, 20, draws[:, 0], images)
    return _warp(images, images.new_zeros(len(images), 2), torch.ones_like(degrees_N), degrees_N)


def low_resolution(images: Tensor, draws: np.ndarray) -> Tensor:
    size, resized = images.shape[-1], []
    for image, (share, down, up, *_) in zip(images, draws, strict=True):  # each has a size of its own
        for side, choice in (max(1, math.floor(size * (0.2 + 0.8 * share))), down), (size, up):
            image = geometry.resize(image, (side, side), FILTERS[int(choice * len(FILTERS))])
        resized.append(image)
    return torch.stack(resized)


def blur(images: Tensor, draws: np.ndarray) -> Tensor:
    size = images.shape[-1]
    sigmas_N2 = _between(0.1, 2, draws[:, [0, 0]], images) * (size / 112)
    return filters.gaussian_blur2d(images, 2 * math.ceil(6 * size / 112) + 1, sigmas_N2)


def photometric(images: Tensor, draws: np.ndarray) -> Tensor:
    changes = (
        enhance.adjust_brightness_accumulative,
        enhance.adjust_contrast_with_mean_subtraction,
        enhance.adjust_saturation_with_gray_subtraction,
    )
    for turn in draws[:, 3:6].argsort(1).T:
        for number, change in enumerate(changes):
            if len(rows := np.flatnonzero(turn == number)):
                images[rows] = change(images[rows], _between(0.5, 1.5, draws[rows, number], images))
    return images


def hue(images: Tensor, draws: np.ndarray) -> Tensor:
    turned = enhance.adjust_hue(images, _between(-math.pi / 9, math.pi / 9, draws[:, 0], images))
    return enhance.adjust_saturation(turned, _between(1, 1.2, draws[:, 1], images))


def grey(images: Tensor, draws: np.ndarray) -> Tensor:
    return color.rgb_to_grayscale(images).expand_as(images)


def flip(images: Tensor, draws: np.ndarray) -> Tensor:
    return images.flip(3)


_BY_NAME = {
    each.__name__: each
    for each in (crop, rescale, rotate, low_resolution, blur, photometric, hue, grey, cutout, flip)
}


@torch.no_grad()
def augment(images: Tensor, chances: Mapping[str, float], draws: Callable[[str, int], np.ndarray]) -> Tensor:
    """Change images in [-1, 1] in place. `draws(name, count)` gives that many numbers for each image."""
    with torch.autocast(images.device.type, enabled=False):
        for name, chance in chances.items():
            numbers = draws(name, 1 + DRAWS)
            if len(rows := np.flatnonzero(numbers[:, 0] < chance)):
                changed = _BY_NAME[name]((images[rows] + 1) / 2, numbers[rows, 1:])
                images[rows] = changed.clamp(0, 1) * 2 - 1
    return images
