import nibabel
import numpy as np
import pytest
from nibabel import Nifti1Image
from nilearn.maskers import NiftiMasker
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_nnss02.fmri import FirstLevelGLM, images
from tests.fmri.helpers import (
    AFFINE,
    N_SCANS,
    SHAPE,
    assert_same,
    finger_data,
    fit,
    make_events,
    make_img,
    make_scans,
    values,
)

VOXEL = (3, 3, 2)


def with_header(step, unit):
    img = make_img()
    img.header.set_zooms((3, 3, 4, step))
    img.header.set_xyzt_units("mm", unit)
    return img


def z_map(*arguments, **parameters):
    return fit(*arguments, **parameters).compute_contrast("a")


@pytest.mark.parametrize(("step", "unit"), [(2, "sec"), (2000, "msec"), (2e6, "usec"), (2, None)])
def test_t_r_comes_from_the_header(step, unit):
    assert_same(z_map(with_header(step, unit), t_r=None), z_map())


@pytest.mark.parametrize(
    ("step", "unit"),
    [(0, "sec"), (1, None), (2000, "sec"), (2, "hz"), (1, "sec"), (9, "sec"), (2, "msec")],
)
def test_a_missing_or_unfitting_t_r_is_asked_for(step, unit):
    with pytest.raises(ValueError, match=r"[Pp]ass t_r"):
        fit(with_header(step, unit), t_r=None)


def test_t_r_in_milliseconds():
    with pytest.raises(ValueError, match="t_r=2000 is probably in milliseconds"):
        fit(t_r=2000)


@pytest.mark.parametrize("name", ["bold.nii", "bold.nii.gz", "bold.img"])
def test_scaled_integers_equal_their_float_copy(tmp_path, name):
    nibabel.save(Nifti1Image(make_scans(), AFFINE, dtype=np.int16), tmp_path / name)
    stored = nibabel.load(tmp_path / name)
    assert stored.dataobj.slope != 1
    expected = z_map(Nifti1Image(stored.get_fdata(caching="unchanged"), AFFINE))
    for source in (stored, tmp_path / name, str(tmp_path / name)):
        assert_same(z_map(source), expected)


def test_scans_are_chosen_across_the_chunks_of_a_file(tmp_path, monkeypatch):
    monkeypatch.setattr(images, "_CHUNK_VALUES", 7 * np.prod(SHAPE))
    make_img().to_filename(tmp_path / "bold.nii.gz")
    kept = np.r_[1:6, 15:22, 23:58]
    assert_same(z_map(tmp_path / "bold.nii.gz", sample_masks=kept), z_map(sample_masks=kept))


def test_memory_layout_and_byte_order_do_not_matter():
    scans = make_scans()
    scans.flags.writeable = False
    for data in (scans, np.asfortranarray(scans), np.repeat(scans, 2, 0)[::2], scans.astype(">f8")):
        assert_same(z_map(Nifti1Image(data, AFFINE)), z_map())


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_the_units_of_the_data_do_not_matter(scale):
    scaled = Nifti1Image((make_scans() * scale).astype(np.float32), AFFINE)
    assert_same(z_map(scaled), z_map(), 0.01)


def test_large_integers_keep_their_digits():
    scans = (10 * make_scans() + 1e9).astype(np.int32)
    assert_same(*(z_map(Nifti1Image(data, AFFINE)) for data in (scans, scans.astype(float))))


def test_scaling_by_scan_and_standardising():
    scans = make_scans()
    for parameters, expected in [
        ({"signal_scaling": 1}, 100 * (scans / scans.mean(axis=(0, 1, 2)) - 1)),
        (
            {"signal_scaling": False, "standardize": True},
            (scans - scans.mean(3, keepdims=True)) / scans.std(3, ddof=1, keepdims=True),
        ),
    ]:
        model = fit(**parameters)
        assert_allclose(
            values(model.predicted_[0]) + values(model.residuals_[0]), expected, atol=1e-9
        )


@pytest.mark.parametrize("n_runs", [1, 2])
def test_bad_voxels_are_left_out_as_if_masked(n_runs):
    scans, mask = make_scans(), np.ones(SHAPE, np.uint8)
    scans[0, 0, 0], scans[1, 2, 3], scans[(*VOXEL, 7)], scans[5, 5, 1, 0] = 0, 77, np.nan, np.inf
    mask[0, 0, 0] = mask[1, 2, 3] = mask[VOXEL] = mask[5, 5, 1] = 0
    others, events = [make_img(1)] * (n_runs - 1), [make_events()] * n_runs
    with pytest.warns(UserWarning, match="4 voxel") as caught:
        model = fit([*others, Nifti1Image(scans, AFFINE)], events, alpha="cv")
    assert len(caught) == 1
    masked = fit([*others, make_img()], events, alpha="cv", mask_img=Nifti1Image(mask, AFFINE))
    for name, img in model.compute_contrast("a", output_type="all").items():
        expected = values(masked.compute_contrast("a", output_type=name))
        assert_allclose(values(img), np.where(mask, expected, 0.5 * (name == "p_value")))


def test_a_nan_makes_no_spike_in_smoothed_neighbours():
    with_nan, blank = make_scans(), make_scans()
    with_nan[(*VOXEL, 7)], blank[VOXEL] = np.nan, 0
    with pytest.warns(UserWarning, match="1 voxel"):
        maps = [z_map(Nifti1Image(scans, AFFINE), smoothing_fwhm=6) for scans in (with_nan, blank)]
    assert_same(*maps)


def test_a_scan_that_is_left_out_has_no_effect():
    scans, keep = make_scans(), np.arange(N_SCANS) != 9
    scans[..., 9] = np.nan
    expected = z_map(sample_masks=np.flatnonzero(keep))
    for sample_mask in (keep, list(keep), [keep], list(np.flatnonzero(keep)[::-1])):
        assert_same(z_map(Nifti1Image(scans, AFFINE), sample_masks=sample_mask), expected)
    with pytest.raises(ValueError, match="Every voxel"):
        fit(Nifti1Image(scans, AFFINE))


@pytest.mark.parametrize(
    "sample_mask", [[0, 60], [1, 1, 2], np.ones(59, bool), np.zeros(60, bool), [0.5, 1]]
)
def test_bad_sample_masks(sample_mask):
    with pytest.raises(ValueError, match="sample_masks"):
        fit(sample_masks=sample_mask)


def test_masks_on_nearly_the_same_and_on_other_grids():
    mask = np.zeros(SHAPE, np.uint8)
    mask[1:5, 2:, :3] = 1
    nudged = AFFINE + np.pad(np.full((3, 4), 1e-5), ((0, 1), (0, 0)))
    finer = AFFINE @ nibabel.affines.from_matvec(np.eye(3) / 3, [-1 / 3] * 3)
    for mask_img in (
        Nifti1Image(mask, nudged),
        Nifti1Image(np.kron(mask, np.ones((3, 3, 3), np.uint8)), finer),
        Nifti1Image(np.where(mask, 2.0, np.nan)[..., None], AFFINE),
        Nifti1Image(mask, AFFINE).slicer[::-1],
    ):
        model = fit(mask_img=mask_img)
        assert_array_equal(values(model.mask_img_), mask)
        assert_array_equal(model.compute_contrast("a").affine, AFFINE)


@pytest.mark.filterwarnings("ignore:Computed an empty mask")
@pytest.mark.parametrize(
    ("mask_img", "message"),
    [
        (Nifti1Image(np.ones(SHAPE), AFFINE + 500 * np.eye(4, k=3)), "does not overlap"),
        (Nifti1Image(np.zeros(SHAPE), AFFINE), "mask_img is empty"),
        (make_img(), "one 3D volume"),
        (None, "automatic brain mask is empty.*Pass mask_img"),
        (NiftiMasker(detrend=True), "detrend"),
    ],
)
def test_unusable_masks(mask_img, message):
    with pytest.raises(ValueError, match=message):
        fit(make_img().slicer[:, :, :1], mask_img=mask_img)


def test_a_run_whose_own_mask_is_outvoted_is_read_again():
    data = finger_data()
    dim = values(data.img).copy()
    dim[:16] //= 50
    imgs, events = (
        [data.img, finger_data(1).img, Nifti1Image(dim, data.img.affine)],
        [data.events] * 3,
    )
    automatic = fit(imgs, events, t_r=3, mask_img=None)
    given = fit(imgs, events, t_r=3, mask_img=automatic.mask_img_)
    assert values(automatic.mask_img_)[:10].any()
    assert_same(automatic.compute_contrast("movement"), given.compute_contrast("movement"))


@pytest.mark.parametrize(
    ("imgs", "error", "message"),
    [
        (make_scans(), TypeError, "NIfTI image"),
        ([], ValueError, "empty"),
        (make_img().slicer[..., 0], ValueError, "4D image"),
        ([make_img(), make_img().slicer[1:]], ValueError, "Run 2 differs"),
        (Nifti1Image(make_scans() + 0j, AFFINE), ValueError, "real numbers"),
        (Nifti1Image(make_scans(), None), ValueError, "affine"),
        ("absent.nii.gz", FileNotFoundError, "absent.nii.gz"),
    ],
)
def test_unusable_runs(imgs, error, message):
    with pytest.raises(error, match=message):
        fit(imgs)


@pytest.mark.parametrize("name", ["bold.nii", "bold.nii.gz"])
def test_a_truncated_file_is_named(tmp_path, name):
    path = tmp_path / name
    make_img().to_filename(path)
    path.write_bytes(path.read_bytes()[:-5000])
    with pytest.raises(ValueError, match=f"{name} is truncated"):
        fit(path)


def test_a_huge_volume_is_refused_before_it_is_read():
    huge = Nifti1Image(np.broadcast_to(np.int16(1), (9000, 9000, 9000, N_SCANS)), AFFINE)
    for img, target_affine in [(huge, None), (make_img(), np.eye(3) / 500)]:
        with pytest.raises(MemoryError, match=r"GB.*coarser voxels"):
            FirstLevelGLM(2, target_affine=target_affine).fit(img, make_events())
