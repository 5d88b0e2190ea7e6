"""Warping a face so that its five landmarks meet the ArcFace template."""

import numpy as np
from PIL import Image

ALIGNED_SIZE = 112
# Eyes, nose tip and mouth corners, left before right as seen in the image.
TEMPLATE = np.array(
    [[38.2946, 51.6963], [73.5318, 51.5014], [56.0252, 71.7366], [41.5493, 92.3655], [70.7299, 92.2041]]
)


def align(image: Image.Image, landmarks_52: np.ndarray, size: int = ALIGNED_SIZE) -> Image.Image:
    """Fit a least-squares similarity from the landmarks to the template, and warp bilinearly."""
    # As complex numbers, a similarity without reflection is z -> a z + b. Pillow puts pixel centres at +0.5.
    source = (landmarks_52.astype(np.float64) + 0.5) @ [1, 1j]
    target = (TEMPLATE + 0.5) @ [1, 1j] * (size / ALIGNED_SIZE)
    centred = source - source.mean()
    inverse = np.vdot(centred, centred) / np.vdot(centred, target - target.mean())
    shift = source.mean() - inverse * target.mean()
    matrix = (inverse.real, -inverse.imag, shift.real, inverse.imag, inverse.real, shift.imag)
    return image.transform((size, size), Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR)
