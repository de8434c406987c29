"""Head volumes through the whole pipeline."""

import csv
import json

import nibabel as nib
import numpy as np
import pytest
from heads import FLUID, GREY, LEVELS, NUCLEI, SHAPE, STEP, WHITE, head, image_of
from phantoms import SAMPLES, blobs, dice
from scipy import ndimage

import segfcm
from segfcm import InputError, SettingsError
from segfcm.anatomy.names import STRUCTURE_NAMES
from segfcm.anatomy.slice_gains import interleaving_gains
from segfcm.grid import Grid


def tissue(result, name):
    return result.labels == result.tissues.index(name) + 1


def assert_tissues(result, classes):
    least = 0.78 if result.contrast == "CT" else 0.9  # CT is smoothed far more.
    assert dice(tissue(result, "grey matter"), np.isin(classes, (GREY, NUCLEI))) > least
    assert dice(tissue(result, "white matter"), classes == WHITE) > least


@pytest.fixture(scope="module")
def t1():
    return segfcm.segment(head(field=0.3).image, maps=["structures", "fractions", "bias-field"])


@pytest.mark.parametrize("contrast", LEVELS)
def test_a_head_gets_its_preset_contrast_and_tissues_unasked(contrast):
    truth = head(contrast, noise=1.5, field=0.2)
    result = segfcm.segment(truth.image)
    assert result.settings.preset == ("brain-ct" if contrast == "CT" else "brain-mr")
    assert (result.contrast, result.warnings) == (contrast, ())
    assert_tissues(result, truth.classes)
    volume = truth.cavity.sum() * STEP**3 / 1000
    assert result.measures["intracranial_volume_ml"] == pytest.approx(volume, rel=0.06)


def test_the_nuclei_are_grey_although_they_are_nearer_to_white(t1):
    assert tissue(t1, "grey matter")[head().classes == NUCLEI].mean() > 0.85


def test_the_field_is_recovered(t1):
    truth = head()
    ratio = t1.maps["bias_field"] / np.exp(0.3 * np.sin(truth.places[1] / 70))
    ratio = ratio[truth.classes == WHITE]
    assert ratio.std() / ratio.mean() < 0.025


def test_interleaved_slices_get_a_gain_each():
    array = head().image.array[::2].copy()
    array[::2] *= 0.92
    image = image_of(array, np.diag([STEP, STEP, 2 * STEP, 1]))
    field = segfcm.segment(image, maps="bias-field").maps["bias_field"][16:28, 45, 37]
    assert field[::2].mean() / field[1::2].mean() == pytest.approx(0.92, abs=0.015)


def test_a_bright_last_slice_is_not_taken_for_white_matter():
    truth = head(noise=1)
    array, classes = truth.image.array[:60:2].copy(), truth.classes[58]
    array += 100 * truth.cavity[:60:2]  # A spin echo's contrast is weak.
    array[-1] *= 1.25
    result = segfcm.segment(image_of(array, np.diag([STEP, STEP, 2 * STEP, 1])), preset="brain-mr")
    assert dice(tissue(result, "white matter")[-1], classes == WHITE) > 0.9


@pytest.mark.parametrize("axis", range(3))
def test_the_alternation_of_slices_is_found_without_the_tissues(axis):
    truth, steps = head(field=0.3), np.where(np.arange(3) == axis, 2 * STEP, STEP)
    thick = (slice(None),) * axis + (slice(None, None, 2),)
    grid = Grid(np.ascontiguousarray(truth.cavity[thick]), tuple(steps))
    volume = truth.image.array[thick].astype(np.float32)
    gains = 1.1 ** ((-1) ** np.arange(volume.shape[axis]))
    middle = slice(len(gains) // 3, -len(gains) // 3)
    np.testing.assert_allclose(interleaving_gains(volume, grid, axis)[middle], 1, atol=0.01)
    volume.swapaxes(axis, 2)[...] *= gains
    found = interleaving_gains(volume, grid, axis)
    np.testing.assert_allclose(found[middle], gains[middle], atol=0.015)


def test_structures_lie_where_freesurfer_has_them(t1):
    structures, places = t1.maps["structures"], head().places
    assert np.array_equal(structures > 0, t1.labels > 0)
    assert set(np.unique(structures)) - {0} <= STRUCTURE_NAMES.keys()
    centroids = {10: (7, -19, -12), 49: (7, -19, 12), 12: (-1, 1, -26), 53: (-14, -23, 26)}
    centroids |= {16: (-35, -31, 0), 8: (-38, -62, -25), 15: (-33, -44, 0), 18: (-20, -4, -23)}
    for number, expected in centroids.items():
        assert places[:, structures == number].mean(axis=1) == pytest.approx(expected, abs=5)


def test_a_mirrored_file_keeps_left_and_right(t1):
    array = head(field=0.3).image.array[..., ::-1]
    mirrored = segfcm.segment(image_of(array, np.diag([-STEP, STEP, STEP, 1])), maps="structures")
    same = mirrored.maps["structures"][..., ::-1] == t1.maps["structures"]
    assert same[t1.labels > 0].mean() > 0.99


def test_volumes_are_saved(tmp_path):
    nib.save(nib.Nifti1Image(head().image.array.T, head().image.affine), tmp_path / "t1.nii")
    result = segfcm.segment(tmp_path / "t1.nii", maps=["structures", "fractions"])
    result.save(out := tmp_path / "out")
    with (out / "volumes.csv").open(encoding="utf-8-sig") as file:
        volumes = {row["structure"]: float(row["volume_ml"]) for row in csv.DictReader(file)}
    total = json.loads((out / "result.json").read_text())["measures"]["intracranial_volume_ml"]
    assert sum(volumes.values()) == pytest.approx(total, rel=1e-3)
    assert 5 < volumes["Left-Thalamus"] < 10
    assert nib.load(out / "fractions.nii.gz").shape == (*SHAPE[::-1], 3)


def test_fractions_add_up_and_are_pure_within_a_tissue(t1):
    fractions, classes = t1.maps["fractions"], head().classes
    np.testing.assert_allclose(fractions.sum(axis=0), t1.labels > 0, atol=1e-3)
    for row, kind in ((0, FLUID), (1, GREY), (2, WHITE), (1, NUCLEI)):
        assert np.median(fractions[row][ndimage.binary_erosion(classes == kind)]) > 0.95


def test_dark_white_matter_stays_white():
    truth = head()
    away = np.linalg.norm(truth.places - np.reshape([32, -15, 26], (3, 1, 1, 1)), axis=0)
    array = truth.image.array * np.where(away < 7, 0.72, 1)
    assert tissue(segfcm.segment(image_of(array)), "white matter")[away < 7].mean() > 0.9


def test_a_wrong_contrast_does_not_give_wrong_names():
    truth = head("T2")
    result = segfcm.segment(truth.image, preset="brain-mr", contrast="t1")
    assert_tissues(result, truth.classes)
    assert result.contrast == "T2"
    assert "--contrast t1" in result.warnings[0]


@pytest.mark.parametrize("contrast", ["T2", "CT"])
def test_a_model_repeats_its_fit(contrast, tmp_path):
    fit = segfcm.segment(head(contrast).image)
    again = segfcm.segment(head(contrast).image, model=fit.save_model(tmp_path / "model.json"))
    assert (again.tissues, again.warnings) == (fit.tissues, ())
    assert (again.labels == fit.labels).mean() > 0.9995


def ghosted(array):
    """As if the head had shifted at random between the lines of k-space."""
    z, y, _ = np.meshgrid(*map(np.fft.fftfreq, SHAPE), indexing="ij", sparse=True)
    shifts = np.random.default_rng(0).normal(0, 3, y.shape) * (np.abs(y) > 0.03)
    return np.abs(np.fft.ifftn(np.fft.fftn(array) * np.exp(2j * np.pi * (y + z) * shifts)))


@pytest.mark.parametrize(
    ("change", "affine", "doubt"),
    [
        (lambda array: array[:52], [1, 1, 1], "field of view cuts off"),
        (lambda array: array, [0.7, 0.7, 0.7], "infant"),
        (lambda array: array, [-1, -1, 1], "left and right"),
        (ghosted, [1, 1, 1], "motion"),
    ],
)
def test_a_doubt_is_named(change, affine, doubt):
    image = image_of(change(head().image.array), np.diag([*np.multiply(affine, STEP), 1]))
    assert doubt in " ".join(segfcm.segment(image, preset="brain-mr").warnings)


def test_no_head_is_refused_unless_the_user_chose_the_mask():
    image = image_of(blobs(SHAPE)[0])
    with pytest.raises(InputError, match="no plausible brain"):
        segfcm.segment(image, preset="brain-mr")
    result = segfcm.segment(image, preset="brain-mr", mask="none")
    assert (result.tissues, result.measures) == (None, {})


def test_a_mask_of_the_whole_head_gets_no_tissue_names():
    result = segfcm.segment(head().image, preset="brain-mr", contrast="t1", mask="foreground")
    assert result.tissues is None
    assert "--mask brain" in result.warnings[0]


def test_structures_need_a_head_volume():
    with pytest.raises(InputError, match="needs a head volume"):
        segfcm.segment(SAMPLES / "brain.dcm", maps="structures")
    with pytest.raises(SettingsError, match="is for a brain"):
        segfcm.segment(blobs()[0], maps="structures")
