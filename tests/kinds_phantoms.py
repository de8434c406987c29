"""Generated pictures of cells, stained tissue and the trunk, with their truth."""

import numpy as np
from scipy import ndimage


def balls(shape, radii, spacing=None, gap=2.0, seed=0):
    """Numbered balls of these radii, at least `gap` apart. Those that find no room are left out."""
    rng, spacing = np.random.default_rng(seed), np.array(spacing or [1.0] * len(shape))
    sides, truth = np.multiply(shape, spacing), np.zeros(shape, np.int32)
    places, sizes = np.empty((0, len(shape))), np.empty(0)
    for radius in radii:
        tries = rng.uniform(radius, sides - radius, (200, len(shape)))
        room = np.linalg.norm(tries[:, None] - places, axis=2) > sizes + radius + gap
        for place in tries[room.all(axis=1)][:1]:
            places, sizes = np.vstack([places, place]), np.append(sizes, radius)
            ends = zip((place - radius) // spacing, (place + radius) // spacing + 1, strict=True)
            box = tuple(slice(int(low), int(high)) for low, high in ends)
            axes = zip(np.ogrid[box], spacing, place, strict=True)
            squared = sum((index * step - at) ** 2 for index, step, at in axes)
            truth[box][squared < radius**2] = len(sizes)
    return truth


def fluorescence(truth, noise=4.0, seed=0):
    """Objects of unequal brightness on a ground that rises from left to right."""
    rng = np.random.default_rng(seed)
    levels = np.r_[0, rng.uniform(60, 140, truth.max())]
    ground = np.linspace(100, 220, truth.shape[-1])
    image = ndimage.gaussian_filter(levels[truth], 0.7) + ground
    return (image + rng.normal(0, noise, truth.shape)).astype(np.float32)


HAEMATOXYLIN, EOSIN, DAB = (0.65, 0.70, 0.29), (0.12, 0.95, 0.28), (0.27, 0.57, 0.78)


def section(*stains, lamp=(240, 238, 232), seed=0):
    """An 8-bit bright-field picture from pairs of a stain and the map of its amount."""
    density = sum(ndimage.gaussian_filter(1.0 * amount, 1)[..., None] * s for s, amount in stains)
    noise = np.random.default_rng(seed).normal(0, 2, density.shape)
    return (lamp * 10**-density + noise).clip(0, 255).astype(np.uint8)


GAS, LUNG, FAT, SOFT, BONE = 1, 2, 3, 4, 5
TRUNK_SPACING = (4.0, 2.0, 2.0)


def trunk():
    """A chest CT with an arm, a table, padding, bowel gas and an aorta full of contrast medium."""
    z, y, x = np.indices((20, 200, 220)) * np.reshape(TRUNK_SPACING, (3, 1, 1, 1))

    def within(at_y, at_x, along_y, along_x):
        return np.hypot((y - at_y) / along_y, (x - at_x) / along_x) < 1

    lungs = (within(190, 135, 65, 42) | within(190, 265, 65, 42)) & (z >= 28)
    ribs = within(195, 200, 92, 130) & ~within(195, 200, 86, 124) & (z % 24 < 12)
    parts = [
        (within(195, 200, 115, 155), FAT, -100),
        (within(195, 200, 98, 136) | within(200, 395, 28, 28), SOFT, 45),
        (ribs | within(255, 200, 20, 20), BONE, 600),
        (within(255, 200, 16, 16), BONE, 120),
        (within(200, 200, 14, 14), SOFT, 380),
        (lungs, LUNG, -840),
        (within(190, 135, 3, 3) & lungs, LUNG, 40),
        (within(150, 200, 15, 20) & (z < 16), GAS, -1000),
        ((abs(y - 325) < 3) & (abs(x - 200) < 170), 0, 300),
    ]
    truth, hu = np.zeros(z.shape, np.uint8), np.full(z.shape, -1000.0)
    for where, label, level in parts:
        truth[where], hu[where] = label, level
    hu = ndimage.gaussian_filter(hu, (0, 0.5, 0.5)) + np.random.default_rng(0).normal(
        0, 12, z.shape
    )
    hu[~within(200, 220, 215, 215)] = -3024
    return hu.astype(np.int16), truth
