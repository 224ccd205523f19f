"""From the images that openpi's clients send to those that a policy reads."""

import numpy as np
from PIL import Image

from simgym.utils.arrays import Array


def fitted(image: Array, shape: tuple[int, ...]) -> Array:
    """Resize `image` to `shape`, less any padding. Return one that cannot be made to fit as it
    is."""
    is_image = image.dtype == np.uint8 and image.shape[2:] == shape[2:] == (3,) and image.size
    if not is_image or (picture := _unpadded(image, *shape[:2])) is None:
        return image
    method = Image.Resampling.BOX if len(picture) >= shape[0] else Image.Resampling.BICUBIC
    return np.array(Image.fromarray(picture).resize((shape[1], shape[0]), method))


def _unpadded(image: Array, height: int, width: int) -> Array | None:
    """The picture of that aspect which `resize_with_pad` put between two black bars."""
    if image.shape[0] * width == image.shape[1] * height:
        return image
    ratio = max(height / image.shape[0], width / image.shape[1])
    rows, columns = int(height / ratio), int(width / ratio)
    top, left = (image.shape[0] - rows) // 2, (image.shape[1] - columns) // 2
    # A camera of another size may have been rounded the other way, by a pixel.
    loosely = image[max(top - 1, 0) : top + rows + 1, max(left - 1, 0) : left + columns + 1]
    if not (rows and columns) or np.count_nonzero(loosely) != np.count_nonzero(image):
        return None
    return image[top : top + rows, left : left + columns]
