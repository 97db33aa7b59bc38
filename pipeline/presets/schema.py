"""The preset schema: the features, learners and fusion of a matcher."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from reidfuse.data.utils.errors import InputError
from reidfuse.pipeline.registry import resolve_name

DEFAULT_LEARNER = "xqda"
PRIOR_LEARNER = "whitened-cosine"


class _StrictModel(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Feature(_StrictModel):
    """A descriptor and its preprocessing for a learner.

    Attributes
    ----------
    extractor : str, optional
        A registered feature. By default, the name that the preset gives this table.
    file : str, optional
        Precomputed descriptors instead of an extractor, in the format of ``reidfuse extract``.
    parameters : dict
        Constructor parameters of the extractor.
    power : float, optional
        Raise each value's magnitude to this power.
    unit_length : bool, optional
        Then scale each descriptor to unit L2 norm. With neither given, a histogram is square-rooted and
        scaled for a learner that uses inner products, and other descriptors are unchanged.
    scale : float, default=1.0
        Then multiply by this: the feature's relative weight in a concatenation.
    """

    extractor: str | None = None
    file: str | None = Field(default=None, pattern=r"^[^\x00]+$")
    parameters: dict[str, Any] = {}
    power: float | None = Field(default=None, gt=0, le=4)
    unit_length: bool | None = None
    scale: float = Field(default=1.0, gt=0, le=1e6)


class Group(_StrictModel):
    """Features that share one metric.

    Attributes
    ----------
    feature : str or list of str
        Registered features, or keys of the preset's `features`. Several are concatenated.
    parameters : dict
        Constructor parameters of the extractor, if there is one feature.
    learner : str, default="xqda"
        "none" selects the feature's native distance.
    learner_parameters : dict
    per_region : bool, default=False
        Create one group for each body part or stripe.
    thin_components : int, default=2000
        The number of dimensions that the descriptor is projected to before learning, if there are too many
        training images for a Gram matrix.
    prior_weight : float, default=0
        If positive, the group belongs to the prior, and this is its initial weight relative to the other
        prior groups. Its learner must be "whitened-cosine".
    name : str, optional
        The display name. By default, the feature's name.
    """

    feature: str | list[str] = Field(min_length=1)
    parameters: dict[str, Any] = {}
    learner: str = DEFAULT_LEARNER
    learner_parameters: dict[str, Any] = {}
    per_region: bool = False
    thin_components: int = Field(default=2000, ge=1, le=4096)
    prior_weight: float = Field(default=0, ge=0, le=1e6)
    name: str | None = None

    @property
    def feature_names(self) -> list[str]:
        """The features, always as a list."""
        return [self.feature] if isinstance(self.feature, str) else self.feature

    @field_validator("learner")
    @classmethod
    def _validate_learner(cls, name: str) -> str:
        return resolve_name("learner", name)

    @model_validator(mode="after")
    def _validate_parameters(self) -> Self:
        if self.parameters and len(self.feature_names) > 1:
            raise InputError("With several features, put each one's parameters in a [features.NAME] table.")
        if self.prior_weight and self.learner != PRIOR_LEARNER:
            raise InputError(f"With prior_weight, learner must be {PRIOR_LEARNER!r}, got {self.learner!r}.")
        return self


class Preset(_StrictModel):
    """A matcher configuration: feature groups, a normalizer and a weighting.

    Attributes
    ----------
    groups : list of Group
    features : dict of Feature
        Named features, for groups to refer to.
    normalizer : str, default="zscore"
    weighting : str, default="listwise"
    inner_folds : int, default=3
        The number of folds that the training identities are split into, to fit the fusion on held-out ones.
        With 0 there is no fusion and no calibration: the groups' raw distances are averaged.
    prior_persons : float, default=18
        The number of labelled persons at which the prior groups and the others have equal total weight.
    name, description : str
    """

    name: str = "custom"
    description: str = ""
    features: dict[str, Feature] = {}
    groups: list[Group] = Field(min_length=1, max_length=500)
    normalizer: str = "zscore"
    weighting: str = "listwise"
    inner_folds: int = Field(default=3, ge=0, le=20)
    prior_persons: float = Field(default=18, gt=0, le=1e6)

    @model_validator(mode="after")
    def _validate_names(self) -> Self:
        if self.inner_folds == 1:
            raise InputError("inner_folds must be at least 2, or 0 for no fusion, got 1.")
        self.normalizer = resolve_name("normalizer", self.normalizer)
        self.weighting = resolve_name("weighting", self.weighting)
        for group in self.groups:
            for name in group.feature_names:
                self.resolve_feature(name)
        return self

    def resolve_feature(self, name: str) -> Feature:
        """Return the feature that a group refers to as `name`, with its `extractor` set."""
        feature = self.features.get(name, Feature())
        if feature.file is not None:
            return feature.model_copy(update={"extractor": feature.extractor or name})
        return feature.model_copy(update={"extractor": resolve_name("feature", feature.extractor or name)})
