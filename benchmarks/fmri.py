"""FirstLevelGLM against nilearn's FirstLevelModel, from files to maps."""

import pickle
import tempfile
import tracemalloc
import warnings
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import nibabel
import numpy as np
from nilearn.glm import threshold_stats_img
from nilearn.glm.first_level import FirstLevelModel
from nilearn.image import get_data
from nilearn.reporting import get_clusters_table

from benchmarks.harness import benchmark, best_time, race
from sklearn_nnss02.datasets import make_finger_movement
from sklearn_nnss02.fmri import FirstLevelGLM, read_events

warnings.simplefilter("ignore")  # nilearn remarks on masks, padding and repeated contrasts
HAXBY_LAG = 7.5  # seconds: the slice's onsets already include the haemodynamic delay


@contextmanager
def saved_runs(n_runs=1, dtype=np.int16, suffix=".nii.gz", **simulation):
    """Yield the first simulated run, and the arguments of `fit` for all, as files."""
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder) / f"run-{seed}{suffix}" for seed in range(n_runs)]
        for seed, path in reversed(list(enumerate(paths))):
            data = make_finger_movement(random_state=seed, **simulation)
            data.img.to_filename(path, dtype=dtype)
        kept = np.arange(1, data.img.shape[3])
        yield data, (paths, [data.events] * n_runs, None, [kept] * n_runs)


def nilearn_model(**parameters):
    return FirstLevelModel(**{"t_r": 3.0, "smoothing_fwhm": 6, **parameters})


def to_map(make_model, arguments, contrast, output_type="z_score"):
    return make_model().fit(*arguments).compute_contrast(contrast, output_type=output_type)


def peak_megabytes(work):
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def file_to_map_rows(size, cases, **simulation):
    with saved_runs(**simulation) as (data, arguments):
        contrast = next(iter(data.effects))
        peer = partial(to_map, nilearn_model, arguments, contrast)
        peer_seconds, _ = best_time(peer)
        peer_memory = peak_megabytes(peer) if len(arguments[0]) == 1 else None
        for name, (parameters, output_type) in cases.items():
            model = partial(FirstLevelGLM, 3.0, **parameters)
            ours = partial(to_map, model, arguments, contrast, output_type)
            seconds = min(best_time(ours)[0] for _ in range(2))  # the first may compile
            row = {
                "case": f"{size}, {name}",
                "ours (s)": seconds,
                "nilearn (s)": peer_seconds,
                "speed-up": peer_seconds / seconds,
            }
            if peer_memory:
                row |= {"ours (MB)": peak_megabytes(ours), "nilearn (MB)": peer_memory}
            yield row


CASES = {
    "z map, α = 1": ({"alpha": 1.0}, "z_score"),
    "z map, α cross-validated": ({}, "z_score"),
    "edge-preserving effect, α = 1": ({"alpha": 1.0, "prior": "edge_preserving"}, "effect_size"),
}


@benchmark
def file_to_map(data):
    """From a .nii.gz file to a map

    The simulated finger-movement run (128 × 128 × 16, 100 scans, 16-bit), with the automatic mask.
    nilearn fits AR(1) with 6 mm smoothing. Memory is the peak that tracemalloc sees. Targets for
    one condition: 3× at a fixed α, 1× with α cross-validated, 2× for the edge-preserving effect,
    and half the memory.
    """
    yield from file_to_map_rows("1 condition", CASES)
    yield from file_to_map_rows("8 conditions", CASES, n_conditions=8)


@benchmark
def twelve_runs(data):
    """From twelve .nii.gz files to a map

    Twelve runs of the same size, fitted as above.
    """
    yield from file_to_map_rows("12 runs", CASES, n_runs=12)


@benchmark
def least_squares(data):
    """Agreement with nilearn without a prior

    The largest absolute difference between the maps under alpha=0 and noise_model="ols", on the
    Haxby slice with its motion parameters. Target: 1e-8.
    """
    imgs, events, mask = haxby_runs(data)
    motion = [np.loadtxt(path) for path in sorted(data.haxby_dir.glob("run-*_motion.txt"))]
    for n_runs in (1, 12):
        arguments = imgs[:n_runs], events[:n_runs], motion[:n_runs]
        settings = {"t_r": 2.5, "mask_img": mask, "noise_model": "ols"}
        models = FirstLevelGLM(alpha=0, **settings), FirstLevelModel(**settings)
        models = [model.fit(*arguments) for model in models]
        row = {"case": f"{n_runs} run(s)"}
        for name, contrast, output_type in [
            ("effect", "face - house", "effect_size"),
            ("t", "face - house", "stat"),
            ("F", np.eye(8), "stat"),
        ]:
            maps = [get_data(m.compute_contrast(contrast, output_type=output_type)) for m in models]
            row[name] = np.abs(maps[0] - maps[1]).max()
        yield row


def haxby_runs(data):
    if data.haxby_dir is None:
        raise SystemExit("This table needs --haxby-dir.")
    events = [read_events(path) for path in sorted(data.haxby_dir.glob("run-*_events.tsv"))]
    events = [e.assign(onset=e["onset"] - HAXBY_LAG).drop(columns="modulation") for e in events]
    return sorted(data.haxby_dir.glob("run-*_bold.nii.gz")), events, data.haxby_dir / "mask.nii.gz"


def without_drifts(img, events, mask):
    """Return a run's condition columns and percent signal, with the drifts projected out."""
    model = FirstLevelGLM(2.5, mask_img=mask, alpha=0).fit(img, events)
    design, series = model.design_matrices_[0], model.masker_.transform(img).astype(float)
    drifts = np.linalg.qr(design.drop(columns=model.conditions_))[0]
    parts = design[model.conditions_].to_numpy(), 100 * series / series.mean(axis=0)
    return [part - drifts @ (drifts.T @ part) for part in parts]


def held_out_r2(model, runs, mask):
    inside = get_data(nibabel.load(mask)) > 0
    names = model.design_matrices_[0].columns[:8]
    maps = [get_data(model.compute_contrast(n, output_type="effect_size"))[inside] for n in names]
    X, Y = (np.vstack(part) for part in zip(*runs, strict=True))
    return np.mean(1 - np.square(Y - X @ maps).sum(axis=0) / np.square(Y).sum(axis=0))


@benchmark
def haxby(data):
    """Held-out R² on the Haxby slice, in percent

    Each single run, or each of four triples, is fitted, and its eight effect maps predict the
    other runs, whose drifts are projected out. R² is the mean over voxels and splits. Our α is
    cross-validated within the training runs. nilearn gets the smoothing, of 0 to 20 mm, that is
    best on the held-out runs. Target: above nilearn.
    """
    imgs, events, mask = haxby_runs(data)
    runs = [without_drifts(*run, mask) for run in zip(imgs, events, strict=True)]

    def score(model, n_training):
        scores = []
        for first in range(0, len(imgs), n_training):
            training = slice(first, first + n_training)
            held_out = runs[:first] + runs[training.stop :]
            scores.append(held_out_r2(model.fit(imgs[training], events[training]), held_out, mask))
        return 100 * np.mean(scores)

    for n_training in (1, 3):
        ours = partial(FirstLevelGLM, 2.5, mask_img=mask)
        peer = partial(FirstLevelModel, 2.5, mask_img=mask)
        peers = {
            w: score(peer(smoothing_fwhm=w or None), n_training) for w in (0, 4, 6, 8, 10, 14, 20)
        }
        best = max(peers, key=peers.get)
        yield {
            "case": f"{n_training} training run(s)",
            "ours, defaults": score(ours(), n_training),
            "ours, ridge_ratio=1": score(ours(ridge_ratio=1.0), n_training),
            "nilearn": peers[best],
            "its smoothing (mm)": best,
            "nilearn, unsmoothed": peers[0],
        }


def null_run(seed):
    data = make_finger_movement((16, 16, 6), amplitude=0, noise_fwhm=20, random_state=seed)
    return data, (data.img, data.events, None, np.arange(1, 100))


@benchmark
def null_rates(data):
    """Error rates on null data through FirstLevelGLM's defaults, in percent

    500 simulated runs of 16 × 16 × 6 voxels without activation, with drift, AR(1) noise of 0.3 and
    a spatial correlation of 1.4 voxels' width. All tests are two-sided at a nominal 5%. nilearn
    (first 100 runs) smooths by two voxels. Targets: 3.5–6.5% false positives, and 3–7.5% of runs
    with a family-wise error.
    """
    ours, peer = [], []
    for seed in range(500):
        run, arguments = null_run(seed)
        inside = get_data(run.mask_img) > 0
        model = FirstLevelGLM(mask_img=run.mask_img, random_state=seed).fit(*arguments)
        results = (
            model.threshold_contrast("movement", height_control=control, n_permutations=19)
            for control in ("fpr", "fdr", "permutation")
        )
        fpr, fdr, fwe = (get_data(result.img)[inside] != 0 for result in results)
        ours.append([fpr.mean(), fdr.any(), fwe.any()])
        if seed < 100:
            make_model = partial(nilearn_model, mask_img=run.mask_img, smoothing_fwhm=28)
            z = to_map(make_model, arguments, "movement")
            fdr = get_data(threshold_stats_img(z, run.mask_img, 0.05, height_control="fdr")[0])
            peer.append([np.mean(np.abs(get_data(z)[inside]) > 1.96), fdr.any()])
    names = ["voxels", "runs with an FDR finding", "runs with a permutation finding"]
    for case, rates in (("FirstLevelGLM", ours), ("nilearn", peer)):
        yield {"case": case, **dict(zip(names, 100 * np.mean(rates, axis=0), strict=False))}


def nilearn_clusters(model, contrast, control):
    z = model.compute_contrast(contrast)
    cutoff = threshold_stats_img(z, model.mask_img_, 0.05, height_control=control)[1]
    return get_clusters_table(z, cutoff, two_sided=True)


BREADTH = {
    "tiny: 16 × 16 × 6, 40 scans": ({"shape": (16, 16, 6), "n_scans": 40}, {}),
    "long: 48 × 48 × 16, 1,000 scans": ({"shape": (48, 48, 16), "n_scans": 1000}, {}),
    "float32": ({"dtype": np.float32}, {}),
    "uncompressed": ({"suffix": ".nii"}, {}),
    "40 conditions": ({"shape": (64, 64, 16), "n_scans": 320, "n_conditions": 40}, {}),
    "FIR, 8 delays": ({"shape": (64, 64, 16)}, {"hrf_model": "fir", "fir_delays": list(range(8))}),
    "no mask": ({"shape": (64, 64, 16)}, {"mask_img": False}),
    "no prior, 6 mm smoothing": ({}, {"smoothing_fwhm": 6}),
    "no prior, 4 runs": ({"shape": (64, 64, 16), "n_runs": 4}, {"smoothing_fwhm": 6}),
}


@benchmark
def breadth(data):
    """Other sizes, files and methods

    From files to a z map with a given mask, at the lecture's size unless stated, and with α
    cross-validated; then each method of a fitted model. nilearn fits AR(1) with 6 mm smoothing.
    """
    for case, (simulation, parameters) in BREADTH.items():
        with saved_runs(**simulation) as (run, arguments):
            settings = {"t_r": 3.0, "mask_img": run.mask_img, **parameters}
            alpha = 0 if case.startswith("no prior") else "cv"
            models = (
                partial(FirstLevelGLM, alpha=alpha, **settings),
                partial(nilearn_model, **settings),
            )
            ours, peer = (partial(to_map, model, arguments, np.ones(1)) for model in models)
            yield race(case, ours, {"nilearn": peer})
    imgs, events, mask = haxby_runs(data)
    models = (partial(make, t_r=2.5, mask_img=mask) for make in (FirstLevelGLM, nilearn_model))
    ours, peer = (partial(to_map, model, (imgs, events), "face - house") for model in models)
    yield race("Haxby slice, 12 runs", ours, {"nilearn": peer})
    with saved_runs(shape=(64, 64, 16), n_conditions=2) as (run, arguments):
        settings = {"t_r": 3.0, "mask_img": run.mask_img, "minimize_memory": False}
        ours, peer = (make(**settings).fit(*arguments) for make in (FirstLevelGLM, nilearn_model))
    for case, work in {
        "a further t contrast": lambda model: model.compute_contrast("finger_1 - finger_2"),
        "an F contrast": lambda model: model.compute_contrast(np.eye(2)),
        # A copy, because nilearn keeps the result of the first call.
        "unpickling and residuals_": lambda model: pickle.loads(pickle.dumps(model)).residuals_,
        "report": lambda model: model.generate_report("finger_1", height_control="fdr", alpha=0.05),
    }.items():
        yield race(case, partial(work, ours), {"nilearn": partial(work, peer)})
    yield race(
        "FDR map and clusters",
        partial(ours.threshold_contrast, "finger_1"),
        {"nilearn": partial(nilearn_clusters, peer, "finger_1", "fdr")},
    )
