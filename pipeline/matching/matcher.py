"""The public interface to training, model files and search."""

from collections.abc import Iterable
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from reidfuse.data import ImageLike
from reidfuse.data.decoding.images import crop_boxes
from reidfuse.data.utils.batching import split_evenly
from reidfuse.data.utils.errors import InputError
from reidfuse.data.utils.validation import check_integer
from reidfuse.extractors.base import is_single_image
from reidfuse.fusion import Calibration, Trial
from reidfuse.pipeline.features.groups import FeatureGroup
from reidfuse.pipeline.matching.cost_estimates import check_matching_time
from reidfuse.pipeline.matching.embedding import Embedder, Role, check_role
from reidfuse.pipeline.matching.encoding import MIN_CACHED_IMAGES, encode_images
from reidfuse.pipeline.matching.gallery_index import GalleryIndex, Match, check_search_parameters
from reidfuse.pipeline.matching.labels import TrainingLabels, normalize_labels
from reidfuse.pipeline.matching.model import FittedModel, GroupModel, ModelConfig
from reidfuse.pipeline.matching.serialization import read_model, write_model
from reidfuse.pipeline.matching.training import fit_on_images
from reidfuse.pipeline.presets.loader import Feature, Group, Preset, load_preset
from reidfuse.pipeline.registry import NO_LEARNER
from reidfuse.pipeline.runtime.io import PathLike
from reidfuse.pipeline.runtime.workspace import Workspace

EMBEDDING_BATCH_SIZE = 8192
UNTRAINED_FEATURES = {
    "bvt": Feature(),
    "gog": Feature(parameters={"color_spaces": ["opponent"], "mirror": True}, unit_length=True),
    "lomo": Feature(parameters={"mirror": True}),
}


class Matcher:
    """A re-identification system: one metric for each feature group, and the fusion of their scores [1]_.

    The fusion and the probabilities are fitted on held-out identities: the training identities are
    partitioned, each fold is scored by metrics fitted on the others, and the metrics are refitted on all.

    Parameters
    ----------
    preset : str, path or Preset, default="classic"
    seed : int, default=0
        The seed for the partition of the training identities.
    workspace : Workspace, optional
        The job count, cache and device. By default, all cores and the user's cache directory.

    Attributes
    ----------
    groups : list of FeatureGroup
        After `fit`, without the prior groups if the labels made them unnecessary.
    model_ : FittedModel
        The immutable result of `fit`, `load` or `untrained`.
    weights_ : ndarray of shape (n_groups,)
    cameras_ : list of str
        The cameras that the metrics are adapted to, if any. Other images get a camera-free distance.
    calibration_ : Calibration or None
        Converts the distances of `pairwise` to probabilities.
    trials_ : list of Trial
        Each group's distances for the held-out identities. Empty after `load`.
    index_ : GalleryIndex or None
        The gallery of the last call to `index`.

    References
    ----------
    .. [1] M. Eisenbach et al., "Evaluation of Multi Feature Fusion at Score-Level for Appearance-based
       Person Re-Identification", IJCNN 2015.

    Examples
    --------
    >>> from reidfuse.data import draw_people
    >>> images, persons, cameras = draw_people(12)
    >>> matcher = Matcher("fast").fit(images, persons, cameras).index(images[1::2], persons[1::2])
    >>> matcher.search([images[1]], top=1)[0][0].person == str(persons[1])
    True
    """

    def __init__(
        self, preset: PathLike | Preset = "classic", *, seed: int = 0, workspace: Workspace | None = None
    ) -> None:
        check_integer(0, seed=seed)
        self.preset = load_preset(preset)
        self.seed = seed
        self.workspace = workspace or Workspace()
        self.index_: GalleryIndex | None = None
        self._model: FittedModel | None = None
        self._embedder: Embedder | None = None

    @classmethod
    def untrained(cls, workspace: Workspace | None = None) -> Self:
        """Return a matcher that needs no labels. It averages native distances, which is less accurate."""
        groups = [Group(feature=name, learner=NO_LEARNER) for name in UNTRAINED_FEATURES]
        preset = Preset(name="untrained", features=UNTRAINED_FEATURES, groups=groups, inner_folds=0)
        config = ModelConfig.from_preset(preset)
        group_models = tuple(GroupModel(index, group.metric) for index, group in enumerate(config.groups))
        model = FittedModel(config, group_models, training_digests=np.empty(0, np.uint64))
        return cls.from_model(model, workspace)

    @classmethod
    def load(cls, path: PathLike, workspace: Workspace | None = None) -> Self:
        """Read a model file that `save` wrote."""
        return cls.from_model(read_model(path, workspace.device if workspace else "auto"), workspace)

    @classmethod
    def from_model(cls, model: FittedModel, workspace: Workspace | None = None) -> Self:
        """Return a matcher that uses `model`, and has no gallery."""
        matcher = cls(model.config.preset, seed=model.config.seed, workspace=workspace)
        matcher._config, matcher._model = model.config, model
        return matcher

    @cached_property
    def _config(self) -> ModelConfig:
        return ModelConfig.from_preset(self.preset, self.seed, self.workspace.device)

    @property
    def groups(self) -> list[FeatureGroup]:
        return list(self._config.groups)

    @property
    def model_(self) -> FittedModel:
        if self._model is None:
            raise InputError("The matcher is not fitted. Call fit, Matcher.load or Matcher.untrained.")
        return self._model

    @property
    def weights_(self) -> np.ndarray:
        return self.model_.weights

    @property
    def cameras_(self) -> list[str]:
        return list(self.model_.calibration.cameras)

    @property
    def calibration_(self) -> Calibration | None:
        return self.model_.calibration.default

    @property
    def trials_(self) -> list[Trial]:
        return list(self.model_.trials)

    def fit(
        self,
        images: Iterable[ImageLike],
        persons: ArrayLike | None = None,
        cameras: ArrayLike | None = None,
        tracks: ArrayLike | None = None,
    ) -> Self:
        """Fit the model on persons, tracks, unlabelled crops or any mixture, and discard the indexed gallery.

        The identities of images without a person are estimated by self-training.

        Parameters
        ----------
        images : paths, PIL images or uint8 RGB arrays
            At least 12. If all are labelled, at least 6 persons must have two images.
        persons, cameras, tracks : arrays of shape (n_images,), optional
            None, NaN or "" marks a missing label. A track is one person in one camera, and its id is
            local to that camera.
        """
        images = validate_images(images, persons=persons, cameras=cameras, tracks=tracks)
        labels = TrainingLabels.from_arrays(len(images), persons, cameras, tracks)
        self._model = fit_on_images(self.preset, self.seed, images, labels, self.workspace)
        self._config, self.index_ = self._model.config, None
        return self

    def save(self, path: PathLike) -> None:
        """Write the fitted model, without the gallery, to one file."""
        write_model(path, self.model_)

    def pairwise(
        self,
        probes: Iterable[ImageLike],
        gallery: Iterable[ImageLike],
        probe_cameras: ArrayLike | None = None,
        gallery_cameras: ArrayLike | None = None,
    ) -> np.ndarray:
        """Return the fused distance from each probe to each gallery image; smaller is closer."""
        probes = validate_images(probes, probe_cameras=probe_cameras)
        gallery = validate_images(gallery, gallery_cameras=gallery_cameras)
        check_matching_time(self.model_.groups, len(probes) * len(gallery))
        probe_encodings = encode_images(self.model_, probes, probe_cameras, self.workspace)
        gallery_encodings = encode_images(self.model_, gallery, gallery_cameras, self.workspace)
        return np.concatenate(list(self.model_.iter_distance_blocks(probe_encodings, gallery_encodings)))

    def embed(
        self, images: Iterable[ImageLike], cameras: ArrayLike | None = None, role: Role | None = None
    ) -> NDArray[np.float32]:
        """Return one vector for each image. It does not depend on the other images.

        Parameters
        ----------
        images : paths, PIL images or uint8 RGB arrays
        cameras : array of shape (n_images,), optional
        role : {"probe", "gallery"}, optional
            By default, unit vectors of at most 1,024 values, whose cosines approximate the ranking of
            `pairwise`. The inner product of a "probe" vector and a "gallery" vector is the negative of
            `pairwise`.

        Returns
        -------
        float32 ndarray of shape (n_images, n_values)

        Raises
        ------
        InputError
            If the model's distance has no inner-product form, as with the preset "paper".
        """
        check_role(role)
        if self._embedder is None or self._embedder.model is not self.model_:
            self._embedder = Embedder(self.model_)
        images = validate_images(images, allow_empty=True, cameras=cameras)
        if not images:
            return self._embedder.embed(self.model_.zero_encodings, role)[:0]
        labels, blocks = normalize_labels([""] * len(images) if cameras is None else cameras), []
        for rows in split_evenly(len(images), EMBEDDING_BATCH_SIZE):
            encodings = encode_images(self.model_, images[rows], labels[rows], self.workspace)
            blocks.append(self._embedder.embed(encodings, role))
        return np.concatenate(blocks)

    def embed_boxes(
        self, frame: ImageLike, boxes: ArrayLike, camera: str | None = None, role: Role | None = None
    ) -> NDArray[np.float32]:
        """Return `embed` of the crops of one frame. Nothing is written to the cache.

        Parameters
        ----------
        frame : path, PIL image or uint8 RGB array
        boxes : array of shape (n_boxes, 4)
            Left, top, right and bottom in pixels. Boxes are clipped to the frame, and `n_boxes` may be 0.
        camera : str, optional
        role : {"probe", "gallery"}, optional
        """
        crops = crop_boxes(frame, boxes)
        batches = [crops[rows] for rows in split_evenly(len(crops), MIN_CACHED_IMAGES - 1)] or [crops]
        return np.concatenate(
            [self.embed(batch, ["" if camera is None else camera] * len(batch), role) for batch in batches]
        )

    def index(
        self, images: Iterable[ImageLike], persons: ArrayLike | None = None, cameras: ArrayLike | None = None
    ) -> Self:
        """Encode a gallery and keep it in memory for `search`."""
        images = validate_images(images, persons=persons, cameras=cameras)
        encodings = encode_images(self.model_, images, cameras, self.workspace, always_cache=True)
        self.index_ = GalleryIndex.from_images(self.model_, images, persons, encodings)
        return self

    def search(
        self,
        probes: Iterable[ImageLike],
        cameras: ArrayLike | None = None,
        *,
        top: int = 10,
        false_accept: float | None = None,
        by_person: bool = False,
        same_person: bool = False,
    ) -> list[list[Match]]:
        """Return the nearest matches of each probe in the indexed gallery, nearest first.

        Parameters
        ----------
        probes : paths, PIL images or uint8 RGB arrays
        cameras : array of shape (n_probes,), optional
        top : int, default=10
        false_accept : float, optional
            The fraction of impostor probes that may get any accepted match from this gallery. It raises
            `InputError` for a gallery of fewer than 30 images that are unlike the training images.
        by_person : bool, default=False
            List each person once, by their nearest image.
        same_person : bool, default=False
            All probes show one person: average their distances and return one list.
        """
        if self.index_ is None:
            raise InputError("There is no gallery to search. Call index(images) first.")
        probes = validate_images(probes, cameras=cameras)
        check_search_parameters(top, by_person, self.index_.persons)
        check_matching_time(self.model_.groups, len(probes) * len(self.index_))
        encodings = encode_images(self.model_, probes, cameras, self.workspace)
        return self.index_.search(
            encodings, top=top, false_accept=false_accept, by_person=by_person, same_person=same_person
        )

    def threshold(
        self,
        false_accept: float,
        gallery_size: int,
        cameras_known: bool = True,
        same_camera: int | None = None,
    ) -> float:
        """Return the distance below which the fraction `false_accept` of impostor probes get a match.

        This is the fitted threshold, for images like the training images; `search` adapts it to each search.
        Camera-free distances have a separate threshold, which ``cameras_known=False`` selects.
        `same_camera` is the number of gallery images from the probe's camera, if that is known.
        """
        calibration = self.model_.calibration
        return calibration.compute_threshold(false_accept, gallery_size, cameras_known, same_camera)


def validate_images(
    images: Iterable[ImageLike], *, allow_empty: bool = False, **labels: ArrayLike | None
) -> list[ImageLike]:
    """Return `images` as a list, after checking that each label array has the same length."""
    if is_single_image(images):
        raise InputError("Expected a list of images, got a single image. Pass [image].")
    images = list(images)
    if not images and not allow_empty:
        raise InputError("Expected at least one image, got none.")
    for name, label_array in labels.items():
        if label_array is not None and (shape := np.asarray(label_array, object).shape) != (len(images),):
            raise InputError(f"`{name}` must have one label for each of {len(images)} images, got {shape}.")
    return images
