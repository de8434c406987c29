"""Blood drawn into the sample CT slice and into a generated skull."""

import numpy as np
import pydicom
import pytest
from phantoms import SAMPLES, dice
from scipy import ndimage

import segfcm
from segfcm.anatomy.blood import find_blood

SPACING = (5, 1, 1)


def distance(centre):
    """In mm, from a point that is given in mm from the middle of the skull."""
    places = np.ogrid[-70:70:5, -100:100, -80:80]
    return np.sqrt(sum((place - at) ** 2 for place, at in zip(places, centre, strict=True)))


@pytest.fixture(scope="module")
def skull():
    """Hounsfield units that rise towards bone, with noise and a calcified gland; and the depth."""
    z, y, x = np.ogrid[-70:70:5, -100:100, -80:80]
    cavity = (z / 60) ** 2 + (y / 86) ** 2 + (x / 68) ** 2 < 1
    depth = ndimage.distance_transform_edt(cavity, SPACING)
    bone = ~cavity & (ndimage.distance_transform_edt(~cavity, SPACING) < 7)
    hu = np.select([cavity, bone], [30 + 14 * np.exp(-depth / 6), 1200], -1000)
    hu[distance((0, 10, 0)) < 3] = 300
    noise = np.random.default_rng(0).normal(0, 3, hu.shape)
    return ndimage.gaussian_filter(hu, (0, 0.6, 0.6)) + noise, depth


def test_bone_calcium_and_beam_hardening_are_not_blood(skull):
    hu, depth = skull
    assert not find_blood(hu, depth > 1.5, SPACING).any()


@pytest.mark.parametrize(("radius", "density"), [(7, 65), (20, 65), (14, 48)])
def test_a_bleed_in_the_brain(skull, radius, density):
    hu, depth = skull
    truth = distance((5, -25, 20)) < radius
    found = find_blood(hu + truth * (density - 30), depth > 1.5, SPACING)
    assert found.min() == 0 and found.max() <= 1
    assert dice(found > 0.5, truth) > 0.9


def test_a_subdural_bleed_is_followed_past_the_mask_up_to_the_bone(skull):
    hu, depth = skull
    truth = (depth > 0) & (depth < 8 * (1 - (distance((0, 0, 68)) / 50) ** 2))
    truth &= hu < 80  # The rest is blurred into the bone.
    found = find_blood(hu + 28 * truth, depth > 2.5, SPACING) > 0.5
    assert dice(found, truth) > 0.8
    assert (found & (depth <= 2.5)).sum() > 0.4 * (truth & (depth <= 2.5)).sum()


def test_a_real_slice_without_and_with_a_drawn_bleed():
    ct = segfcm.read(SAMPLES / "head_ct.dcm")
    clean = segfcm.segment(ct, lesions=True)
    assert clean.measures.items() >= {"lesion_area_mm2": 0, "lesion_count": 0}.items()
    assert len(clean.tables["lesions"]["label"]) == 0

    truth = np.hypot(*(np.indices(ct.shape).T - (365, 210)).T) < 20
    drawn = ct.array + 25 * truth
    result = segfcm.segment(drawn, spacing=ct.spacing, preset="brain-ct", lesions=True)
    assert dice(result.maps["lesions"] > 0.5, truth) > 0.93
    area = truth.sum() * np.prod(ct.spacing)
    assert result.measures["lesion_area_mm2"] == pytest.approx(area, rel=0.1)
    assert result.measures["lesion_count"] == 1 and result.labels.max() == 3


def test_a_dicom_segmentation_holds_the_bleed(tmp_path):
    dataset = pydicom.dcmread(SAMPLES / "head_ct.dcm")
    truth = np.hypot(*(np.indices(dataset.pixel_array.shape).T - (365, 210)).T) < 20
    dataset.PixelData = (dataset.pixel_array + np.int16(25) * truth).tobytes()
    dataset.save_as(tmp_path / "ct.dcm")
    segfcm.segment(tmp_path / "ct.dcm", lesions=True, format="dicom-seg").save(tmp_path / "out")
    seg = pydicom.dcmread(tmp_path / "out/segmentation.dcm")
    assert seg.SegmentSequence[3].SegmentLabel == "lesions"
    assert dice(seg.pixel_array[3] > 0, truth) > 0.93


def test_a_large_faint_bleed_is_not_taken_for_normal_brain(skull):
    hu, depth = (each[14] for each in skull)
    truth = distance((0, 0, 15))[14] < 42
    mottle = ndimage.gaussian_filter(np.random.default_rng(1).normal(size=hu.shape), 3)
    drawn = hu + truth * (17 + 5 * mottle / mottle.std())
    assert dice(find_blood(drawn, depth > 1.5, SPACING[1:]) > 0.5, truth) > 0.9
