import numpy as np
import pytest
from skimage.measure import label

import segfcm
from segfcm.features import descriptors, slic
from segfcm.features.superpixels import superpixel_labels, tile_array
from segfcm.features.upsampling import follow_edges


def purity(tiles, truth):
    counts = np.zeros((tiles.max() + 1, truth.max() + 1))
    np.add.at(counts, (tiles, truth), 1)
    return counts.max(axis=1).sum() / truth.size


def test_superpixels_are_connected_and_follow_edges(scene):
    image, truth = scene()
    tiles = superpixel_labels(image, 200, channel_axis=-1)
    assert 150 < tiles.max() < 250
    assert len(np.unique(tiles)) == label(tiles, connectivity=1).max() == tiles.max()
    assert purity(tiles, truth) > 0.995


def test_a_large_image_is_divided_at_full_resolution(scene):
    image, truth = scene(901, 1201)
    assert purity(superpixel_labels(image, channel_axis=-1), truth) > 0.9998


def test_mask(scene):
    image, truth = scene()
    assert ((superpixel_labels(image[..., 0], 50, mask=truth != 2) == 0) == (truth == 2)).all()


def test_a_volume_is_refused():
    with pytest.raises(segfcm.InputError, match="2-D"):
        superpixel_labels(np.ones((5, 6, 7)))


def test_a_slic_round_matches_the_obvious_one():
    rng = np.random.default_rng(0)
    guide, labels = rng.random((3, 9, 14), np.float32), rng.integers(0, 4, (9, 14), np.int32)
    points = np.concatenate([guide, np.indices((9, 14))])
    centers = np.empty((4, 6), np.float32)
    slic._average(guide, np.ones((9, 14), bool), labels, centers)
    means = np.array([points[:, labels == k].mean(axis=1) for k in range(4)])
    np.testing.assert_allclose(centers[:, :5], means, rtol=1e-5)

    slic._assign(guide, centers, 20, np.float32(0.1), np.full((9, 14), np.inf, "f4"), labels)
    squares = (points - means[..., None, None]) ** 2
    assert (labels == (squares[:, :3].sum(1) + 0.1 * squares[:, 3:].sum(1)).argmin(0)).all()


def test_cues_match_the_obvious_ones(scene):
    tiles = tile_array(scene(40, 50)[0], 30, None, -1)
    found, labels, soft = descriptors.describe_regions(tiles), tiles.labels, tiles.canvas.soft[:, 0]

    faces = [(labels[1:], labels[:-1]), (labels[:, 1:], labels[:, :-1])]
    facing = np.sort(np.concatenate([np.c_[a[a != b], b[a != b]] for a, b in faces]))
    pairs, lengths = np.unique(facing, axis=0, return_counts=True)
    assert (found.pairs == pairs).all()
    np.testing.assert_allclose(found.lengths * np.sqrt(labels.size), lengths)

    def shares(place, bins):
        return (1 - abs(place.clip(0, bins - 1.001) - np.arange(bins)[:, None, None])).clip(0)

    a, b = (shares(np.arcsinh(channel / 20) * 1.3 + 2.5, 7) for channel in soft[1:])
    colours = np.einsum("iyx,jyx,kyx->ijkyx", shares(soft[0] / 25, 5), a, b).reshape(245, -1)
    colours = colours[np.argsort(-colours.sum(axis=1))[:10]]
    np.testing.assert_allclose(found.histograms[:, :10], tiles.mean(colours).T, atol=1e-4)

    dy, dx = (slope[1:-1, 1:-1] for slope in np.gradient(np.pad(soft[0], 1, "edge")))
    direction = np.round(np.arctan2(dy, dx) * 4 / np.pi) % 4 == np.c_[[0, 2, 1, 3]][..., None]
    gradients = direction[:, None] * shares(np.log2(4 * np.hypot(dy, dx) + 1) / 1.8, 4)
    expected = 1.5 * tiles.mean(gradients.reshape(16, -1)).T
    np.testing.assert_allclose(found.histograms[:, -16:], expected, atol=1e-4)


def test_upsampling_matches_the_obvious_one():
    rng, side = np.random.default_rng(0), 3
    labels, mask = rng.integers(0, 4, (4, 5), np.int32), rng.random((11, 13)) < 0.9
    values, colours = np.eye(4, dtype=np.float32), rng.random((3, 4))
    image, expected = rng.random((3, 11, 13), np.float32), np.zeros((4, 11, 13))
    for y, x in np.argwhere(mask):
        for (j, i), tile in np.ndenumerate(labels):
            near = (1.5 - abs((np.array([y, x]) + 0.5) / side - 0.5 - [j, i])).clip(0).prod()
            gap = np.square(image[:, y, x] - colours[:, tile]).sum() + 0.05**2
            expected[tile, y, x] += near / gap**2
        expected[:, y, x] /= expected[:, y, x].sum()
    found = follow_edges(values, labels, colours, side, image, mask, blend=True)
    np.testing.assert_allclose(found, expected, atol=1e-5)
