import nibabel as nib
import numpy as np
import pytest
from kinds_phantoms import BONE, FAT, GAS, LUNG, SOFT, TRUNK_SPACING, trunk
from phantoms import dice
from scipy import ndimage

import segfcm
from segfcm.errors import InputError, SettingsError

HU, TRUTH = trunk()


@pytest.fixture(scope="module")
def result():
    return segfcm.segment(HU, spacing=TRUNK_SPACING)


def test_the_tissues_are_named_and_measured(result):
    assert result.settings.preset == "body-ct"
    assert result.tissues == ("gas", "lung", "fat", "soft tissue", "bone")
    for label, least in {GAS: 0.95, LUNG: 0.98, FAT: 0.9, SOFT: 0.9, BONE: 0.85}.items():
        assert dice(result.labels == label, label == TRUTH) > least
    litres = np.count_nonzero(TRUTH == LUNG) * np.prod(TRUNK_SPACING) / 1e6
    assert result.clusters[1].size / 1000 == pytest.approx(litres, rel=0.03)


def test_the_table_and_the_room_are_outside_and_the_arm_inside(result):
    assert not result.labels[~ndimage.binary_dilation(TRUTH > 0)].any()
    assert (result.labels[:, 100, 197] == SOFT).all()


def test_surroundings_decide_where_density_cannot(result):
    vessel, aorta, marrow = result.labels[12, [95, 100, 127], [67, 100, 100]]
    assert (vessel, aorta, marrow) == (LUNG, SOFT, BONE)


def test_a_slice_without_lung_has_none():
    result = segfcm.segment(HU[1], spacing=TRUNK_SPACING[1:])
    assert result.settings.preset == "body-ct"
    assert result.clusters[1].count == 0
    assert dice(result.labels == GAS, TRUTH[1] == GAS) > 0.9


def test_lungs_that_the_field_of_view_cuts_open_are_kept():
    part = np.s_[:, 70:150, 60:140]
    result = segfcm.segment(HU[part], spacing=TRUNK_SPACING, preset="body-ct")
    assert dice(result.labels == LUNG, TRUTH[part] == LUNG) > 0.97


def test_the_order_of_the_axes_does_not_matter(result, tmp_path):
    affine = np.diag([*TRUNK_SPACING, 1])[[2, 1, 0, 3]]
    nib.save(nib.Nifti1Image(HU, affine), tmp_path / "sagittal.nii")
    assert np.mean(result.labels == segfcm.segment(tmp_path / "sagittal.nii").labels.T) > 0.999


def test_an_unknown_spacing_is_noted():
    result = segfcm.segment(HU)
    assert dice(result.labels == LUNG, TRUTH == LUNG) > 0.97
    assert "--spacing" in result.warnings[0]


def test_each_lung_is_one_object():
    result = segfcm.segment(HU, spacing=TRUNK_SPACING, objects="Lung")
    left, right = result.tables["objects"]["size_ml"]
    assert left == pytest.approx(right, rel=0.02)


@pytest.mark.parametrize("mask", [None, TRUTH > 0])
def test_other_units_are_refused(mask):
    with pytest.raises(InputError, match="Hounsfield"):
        segfcm.segment(HU.clip(-1024) + 1024, preset="body-ct", mask=mask)


def test_a_window_that_hides_a_tissue_is_refused():
    with pytest.raises(SettingsError, match="would hide gas or bone"):
        segfcm.segment(HU, spacing=TRUNK_SPACING, preset="body-ct", window=(-200, 200))
