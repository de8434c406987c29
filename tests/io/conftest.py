"""Small files of every format, written by libraries other than the one under test."""

import itertools
from pathlib import Path

import imagecodecs
import nibabel as nib
import numpy as np
import PIL.Image
import pytest
import SimpleITK as sitk
import tifffile
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.encaps import encapsulate
from scipy.io import netcdf_file
from scipy.spatial.transform import Rotation

ENCODERS = {
    uid.JPEGLosslessSV1: lambda a: imagecodecs.jpeg8_encode(a, lossless=True, bitspersample=16),
    uid.JPEGExtended12Bit: lambda a: imagecodecs.jpeg8_encode(a, 100, bitspersample=12),
    uid.JPEGBaseline8Bit: lambda a: imagecodecs.jpeg8_encode(a, 100, subsampling="444"),
    uid.JPEGLSLossless: imagecodecs.jpegls_encode,
    uid.JPEG2000Lossless: lambda a: imagecodecs.jpeg2k_encode(
        a, codecformat="j2k", reversible=True
    ),
}
_serial = itertools.count(1)


def _dicom(path, pixels, syntax=uid.ExplicitVRLittleEndian, z=0.0, **elements):
    """One CT file; an element given as None is left out."""
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    colour = pixels.shape[-1] == 3
    dataset.set_pixel_data(pixels, "RGB" if colour else "MONOCHROME2", 8 * pixels.itemsize)
    defaults = {
        "SOPClassUID": uid.CTImageStorage,
        "SOPInstanceUID": f"2.25.{next(_serial)}",
        "StudyInstanceUID": "2.25.900001",
        "SeriesInstanceUID": "2.25.900002",
        "FrameOfReferenceUID": "2.25.900003",
        "SeriesNumber": 3,
        "Modality": "CT",
        "PatientName": "Zebedee^Quixote",
        "PatientID": "MRN8675309",
        "PatientBirthDate": "19470312",
        "StudyDate": "20190704",
        "PixelSpacing": [0.5, 0.8],
        "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
        "ImagePositionPatient": [-10, 20, z],
    }
    for keyword, value in (defaults | elements).items():
        if value is not None:
            setattr(dataset, keyword, value)
    if syntax in ENCODERS:
        frames = pixels if pixels.ndim - colour == 3 else [pixels]
        dataset.PixelData = encapsulate([bytes(ENCODERS[syntax](frame)) for frame in frames])
    elif syntax == uid.ExplicitVRBigEndian:
        dataset.PixelData = pixels.byteswap().tobytes()
    if syntax == uid.RLELossless:
        dataset.compress(syntax, generate_instance_uid=False)
    dataset.file_meta.TransferSyntaxUID = syntax
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path


def _item(**elements):
    item = Dataset()
    item.update(elements)
    return [item]


def _enhanced(path, pixels, positions, axes=(1, 0, 0, 0, 1, 0), slopes=None, times=None):
    groups = [
        _item(
            PlanePositionSequence=_item(ImagePositionPatient=np.round(position, 6).tolist()),
            PixelValueTransformationSequence=_item(RescaleSlope=slope, RescaleIntercept=0),
            FrameContentSequence=_item(TemporalPositionIndex=time),
        )[0]
        for position, slope, time in zip(
            positions, slopes or [1] * len(pixels), times or [1] * len(pixels), strict=True
        )
    ]
    shared = _item(
        PlaneOrientationSequence=_item(ImageOrientationPatient=list(axes)),
        PixelMeasuresSequence=_item(PixelSpacing=[0.5, 0.8], SliceThickness=2),
    )
    return _dicom(
        path,
        pixels,
        SOPClassUID=uid.EnhancedCTImageStorage,
        SharedFunctionalGroupsSequence=shared,
        PerFrameFunctionalGroupsSequence=groups,
        PixelSpacing=None,
        ImageOrientationPatient=None,
        ImagePositionPatient=None,
    )


def _minc_axes(affine):
    """Each dimension's attributes, slowest first."""
    steps = np.linalg.norm(affine[:3, :3], axis=0)
    cosines = affine[:3, :3] / steps
    starts = np.linalg.solve(cosines, affine[:3, 3])
    return {
        f"{'xyz'[at]}space": {
            "spacing": np.bytes_("regular__"),
            "step": steps[at],
            "start": starts[at],
            "direction_cosines": cosines[:, at],
        }
        for at in (2, 1, 0)
    }


def _minc1(path, values, affine):
    axes = _minc_axes(affine)
    if values.ndim == 4:
        axes = {"time": {"spacing": "regular__"}} | axes
    with netcdf_file(path, "w") as file:
        for (name, attributes), length in zip(axes.items(), values.shape, strict=True):
            file.createDimension(name, length)
            variable = file.createVariable(name, "i", ())
            for key, value in attributes.items():
                setattr(variable, key, "regular__" if key == "spacing" else value)
        for name in ("image-min", "image-max"):
            file.createVariable(name, "d", ())
        file.createVariable("image", "f", tuple(axes))[:] = values


def _minc2(path, values, affine):
    with pytest.importorskip("h5py").File(path, "w") as file:
        for name, attributes in _minc_axes(affine).items():
            file.create_dataset(f"minc-2.0/dimensions/{name}", data=0).attrs.update(attributes)
        image = file.create_group("minc-2.0/image/0")
        image["image"], image["image-min"], image["image-max"] = values, 0.0, 65535.0
        image["image"].attrs["dimorder"] = np.bytes_("zspace,yspace,xspace")


def _parrec(path, echoes):
    """Version 4, with the images of `echoes`, of shape (echo, z, y, x), slice by slice."""
    count, depth, rows, columns = echoes.shape
    general = {
        "Max. number of slices/locations": depth,
        "Max. number of echoes": count,
        "Max. number of dynamics": 1,
        "Max. number of cardiac phases": 1,
        "Repetition time [ms]": 500,
        "Dynamic scan      <0=no 1=yes> ?": 0,
        "Diffusion         <0=no 1=yes> ?": 0,
        "Angulation midslice(ap,fh,rl)[degr]": "10 20 30",
        "Off Centre midslice(ap,fh,rl) [mm]": "1 2 3",
    }
    lines = ["# === DATA DESCRIPTION FILE ===", "# Research image export tool V4"]
    lines += [f".    {name} : {value}" for name, value in general.items()]
    for at, (z, echo) in enumerate(np.ndindex(depth, count)):
        lines.append(
            f"{z + 1} {echo + 1} 1 1 0 2 {at} 16 100 {columns} {rows} 0 1 1 0 0 10 20 30 0 0 0 "
            f"2 0 0 1 0 2 0.8 0.5 {10 + 50 * echo} 0 0 0 1 90 0 0 0 1 0"
        )
    path.write_text("\n".join([*lines, "# === END OF DATA DESCRIPTION FILE ===\n"]))
    echoes.swapaxes(0, 1).astype("<u2").tofile(path.with_suffix(".REC"))


@pytest.fixture
def minc():
    return _minc1


@pytest.fixture
def parrec():
    return _parrec


@pytest.fixture
def dicom():
    return _dicom


@pytest.fixture
def enhanced():
    return _enhanced


@pytest.fixture
def volume():
    """Shape (5, 12, 16), with its one brightest voxel at (3, 2, 11)."""
    values = np.random.default_rng(0).integers(1, 200, (5, 12, 16)).astype(np.uint16)
    values[3, 2, 11] = 250
    return values


@pytest.fixture
def oblique():
    """An index-to-RAS affine with no symmetry to hide a mistake."""
    affine = np.eye(4)
    affine[:3, :3] = Rotation.from_rotvec([0.3, -0.5, 0.2]).as_matrix() * [0.8, 0.5, 2.0]
    affine[:3, 3] = 11, -23, 37
    return affine


@pytest.fixture
def make(tmp_path, volume, oblique):
    """Write `volume`, or its brightest slice, in the format that a name asks for."""
    lps = np.diag([-1, -1, 1, 1]) @ oblique
    spacing = np.linalg.norm(lps[:3, :3], axis=0)
    axes = np.round((lps[:3, :2] / spacing[:2]).T.ravel(), 8).tolist()
    positions = [(lps @ [0, 0, z, 1])[:3].round(6).tolist() for z in range(len(volume))]

    def write(name):
        path = tmp_path / name
        if name == "series":
            for z, plane in enumerate(volume):
                place = {"ImageOrientationPatient": axes, "ImagePositionPatient": positions[z]}
                _dicom(path / f"IM{7 * z % 5}", plane, **place)
        elif name == "enhanced.dcm":
            _enhanced(path, volume[::-1].copy(), positions[::-1], axes)
        elif name.endswith(".dcm"):
            place = {"ImageOrientationPatient": axes, "ImagePositionPatient": positions[3]}
            _dicom(path, volume[3], getattr(uid, path.stem), **place)
        elif name.endswith((".nii", ".nii.gz", ".hdr")):
            image = nib.Nifti1Image(volume.T, oblique)
            image.header["descrip"] = "Zebedee^Quixote MRN8675309 20190704"
            nib.save(image, path)
        elif name.endswith((".mgh", ".mgz")):
            nib.save(nib.MGHImage(volume.T.astype("i2"), oblique), path)
        elif name.endswith(".mnc"):
            (_minc1 if name == "v1.mnc" else _minc2)(path, volume, oblique)
        elif name.endswith(".PAR"):
            _parrec(path, volume[None])
        elif name == "slices":
            path.mkdir()
            for z, plane in enumerate(volume, 8):
                PIL.Image.fromarray(plane).save(path / f"scan2_{z}.png")
        elif name.endswith((".nrrd", ".nhdr", ".mha", ".mhd")):
            image = sitk.GetImageFromArray(volume)
            image.SetSpacing(spacing.tolist())
            image.SetOrigin(positions[0])
            image.SetDirection((lps[:3, :3] / spacing).ravel().tolist())
            image.SetMetaData("0010|0010", "Zebedee^Quixote MRN8675309 20190704")
            sitk.WriteImage(image, path, name.startswith("packed"))
        elif name.endswith(".tif"):
            metadata = {"axes": "ZYX", "unit": "mm", "spacing": 2.0, "Info": "Zebedee^Quixote"}
            packing = "zlib" if name.startswith("packed") else None
            options = {"resolution": (1.25, 2), "metadata": metadata, "compression": packing}
            tifffile.imwrite(path, volume, imagej=True, **options)
        elif name.endswith(".npy"):
            np.save(path, volume)
        else:
            PIL.Image.fromarray(volume[3].astype(np.uint8)).save(path, quality=100, lossless=True)
        return path

    return write


@pytest.fixture(
    params=[
        *("series", "enhanced.dcm", "ExplicitVRLittleEndian.dcm", "ImplicitVRLittleEndian.dcm"),
        *("ExplicitVRBigEndian.dcm", "DeflatedExplicitVRLittleEndian.dcm", "RLELossless.dcm"),
        *("JPEGLosslessSV1.dcm", "JPEGExtended12Bit.dcm", "JPEGLSLossless.dcm"),
        *("JPEG2000Lossless.dcm", "a.nii", "a.nii.gz", "a.hdr", "a.nrrd", "packed.nrrd", "a.nhdr"),
        *("a.mha", "packed.mha", "packed.mhd", "a.tif", "packed.tif", "a.npy"),
        *("a.png", "a.jpg", "a.bmp", "a.webp", "a.gif", "a.avif", "a.jp2", "a.pgm", "a.tga"),
        *("a.mgh", "a.mgz", "v1.mnc", "v2.mnc", "a.PAR", "slices"),
    ]
)
def any_input(request, make):
    return make(request.param)


@pytest.fixture
def samples():
    return Path(__file__).parents[2] / "sample_data"
