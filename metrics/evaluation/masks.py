"""Masks of genuine (same-person) and impostor (different-person) pairs."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from reidfuse.data.utils.errors import InputError

Mask = NDArray[np.bool_]


def match_masks(
    probe_persons: ArrayLike,
    gallery_persons: ArrayLike,
    probe_cameras: ArrayLike | None = None,
    gallery_cameras: ArrayLike | None = None,
) -> tuple[Mask, Mask]:
    """Return the masks of the same-person pairs and of the different-person pairs.

    Parameters
    ----------
    probe_persons, gallery_persons : sequences of strings or integers
    probe_cameras, gallery_cameras : sequences of strings or integers, optional
        If given, a same-person, same-camera pair is in neither mask.

    Returns
    -------
    genuine, impostor : bool ndarrays of shape (n_probes, n_gallery)
    """
    genuine = np.equal.outer(*_encode_labels(probe_persons, gallery_persons, "persons"))
    impostor = ~genuine
    if (probe_cameras is None) != (gallery_cameras is None):
        raise InputError("Pass both `probe_cameras` and `gallery_cameras`, or neither.")
    if probe_cameras is not None and gallery_cameras is not None:
        probe_views, gallery_views = _encode_labels(probe_cameras, gallery_cameras, "cameras")
        if (camera_counts := (len(probe_views), len(gallery_views))) != genuine.shape:
            raise InputError(
                f"`probe_cameras` and `gallery_cameras` must have the lengths {genuine.shape}, "
                f"got {camera_counts}. Pass one camera for each person label."
            )
        rows, columns = find_true_pairs(genuine)
        genuine[rows, columns] = probe_views[rows] != gallery_views[columns]
    return genuine, impostor


def get_view_indices(persons: NDArray[np.intp], cameras: NDArray[np.str_] | None) -> NDArray[np.intp]:
    """Return a view index per image. Learners use only the pairs whose view indices differ.

    The view index is the camera index if any person appears in two cameras, and otherwise the row index.
    """
    if cameras is not None and has_cross_camera_pairs(persons, cameras):
        return np.unique(cameras, return_inverse=True)[1]
    return np.arange(len(persons))


def has_cross_camera_pairs(persons: np.ndarray, cameras: np.ndarray) -> bool:
    """Return whether any person appears in two cameras."""
    return len(set(zip(persons.tolist(), cameras.tolist(), strict=True))) > len(set(persons.tolist()))


def find_true_pairs(mask: Mask) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the row and column indices of the true entries of `mask`, faster than `np.nonzero`."""
    return np.divmod(np.flatnonzero(mask), mask.shape[1])


def _encode_labels(probe_labels: ArrayLike, gallery_labels: ArrayLike, label_type: str) -> list[np.ndarray]:
    """Convert the probe and gallery labels to small integers, which compare faster than strings."""
    probe_array, gallery_array = np.asarray(probe_labels), np.asarray(gallery_labels)
    if probe_array.ndim != 1 or gallery_array.ndim != 1:
        raise InputError(
            f"`probe_{label_type}` and `gallery_{label_type}` must be 1-D, "
            f"got shapes {probe_array.shape} and {gallery_array.shape}."
        )
    all_labels = np.concatenate([probe_array, gallery_array]).astype(str)
    unique_labels, indices = np.unique(all_labels, return_inverse=True)
    return np.split(indices.astype(np.min_scalar_type(len(unique_labels))), [len(probe_array)])
