"""Read evaluation runs, and assign each to a row and a column of the table."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Annotated, Self

from pydantic import BaseModel, Field, NonNegativeInt, PositiveInt, ValidationError, model_validator

from reidfuse.data import expand_user_path, read_text
from reidfuse.data.utils.errors import InputError
from reidfuse.pipeline.evaluation.split_identity import get_base_name
from reidfuse.pipeline.runtime.io import PathLike

RESULTS_FILE_NAME = "results.json"
ERROR_HINT = "Pass the output directory of `reidfuse evaluate --out`."

Rate = Annotated[float, Field(ge=0, le=1 + 1e-9)]


class Measures(BaseModel):
    """The measures that every version of ``results.json`` has, for a run and for each fold."""

    rank1: Rate
    rank5: Rate
    rank10: Rate
    rank20: Rate
    map: Rate
    nauc: Rate
    expected_rank: float = Field(allow_inf_nan=False)


class FoldRecord(Measures):
    """One fold of ``results.json``. In the files of version 0.2, it has only the measures."""

    train_persons: frozenset[str] = frozenset()
    test_persons: frozenset[str] = frozenset()
    test_digest: str | None = None
    probe_counts: dict[str, tuple[NonNegativeInt, PositiveInt]] = {}

    @model_validator(mode="after")
    def _check_persons(self) -> Self:
        if self.test_digest is not None and not (self.probe_counts and self.test_persons):
            raise ValueError("a fold with test_digest needs probe_counts and test_persons")
        return self


class DatasetRecord(BaseModel):
    """The name of a dataset and the digest of its images, which the files of version 0.2 lack."""

    name: str
    digest: str | None = None


class _Configuration(BaseModel):
    data: str | None = None


class Results(Measures):
    """The part of ``results.json`` that a comparison uses."""

    cmc: list[Rate] = Field(min_length=1)
    folds: list[FoldRecord] = Field(min_length=1)
    dataset: DatasetRecord | None = None
    configuration: _Configuration = _Configuration()

    def identify_dataset(self) -> DatasetRecord:
        """Return `dataset` or, without one, a record with the last component of the data's path."""
        return self.dataset or DatasetRecord(name=Path(self.configuration.data or "").name or "dataset")


@dataclass(frozen=True, eq=False)
class Run:
    """One evaluation. `name` is its directory's, `method` labels its row and `dataset` its column."""

    name: str
    method: str
    dataset: str
    results: Results


def read_runs(directories: Sequence[PathLike]) -> list[Run]:
    """Read each directory's results. Runs on different datasets share a row if they have the same name."""
    all_results = [_read_results(directory) for directory in directories]
    datasets = _label_datasets([results.identify_dataset() for results in all_results])
    names = [get_base_name(directory) for directory in directories]
    cells = list(zip(names, datasets, strict=True))
    ambiguous_names = {name for name, dataset in cells if cells.count((name, dataset)) > 1}
    runs: list[Run] = []
    for directory, (name, dataset), results in zip(directories, cells, all_results, strict=True):
        method = f"{get_base_name(Path(directory, '..'))}/{name}" if name in ambiguous_names else name
        used_methods = [run.method for run in runs if run.dataset == dataset]
        runs.append(Run(name, _make_unique_label(method, used_methods), dataset, results))
    return runs


def _read_results(directory: PathLike) -> Results:
    path = expand_user_path(directory) / RESULTS_FILE_NAME
    if not path.is_file():
        raise InputError(f"{directory} is not a directory with a {RESULTS_FILE_NAME}. {ERROR_HINT}")
    try:
        return Results.model_validate_json(read_text(path))
    except ValidationError as error:
        first_error = error.errors()[0]
        location = ".".join(map(str, first_error["loc"])) or "the file"
        raise InputError(
            f"{path} is not the result of an evaluation ({location}: {first_error['msg']}). {ERROR_HINT}"
        ) from error


def _label_datasets(datasets: Sequence[DatasetRecord]) -> list[str]:
    """Return one label for each digest. A dataset without a digest is identified by its name."""
    label_by_digest: dict[str, str] = {}
    label_by_name: dict[str, str] = {}
    for dataset in datasets:
        if dataset.digest is not None:
            label = _make_unique_label(dataset.name, list(label_by_digest.values()))
            label_by_name.setdefault(dataset.name, label_by_digest.setdefault(dataset.digest, label))
    return [
        label_by_name.get(dataset.name, dataset.name)
        if dataset.digest is None
        else label_by_digest[dataset.digest]
        for dataset in datasets
    ]


def _make_unique_label(label: str, used_labels: Sequence[str]) -> str:
    candidates = (label if suffix_number == 1 else f"{label} ({suffix_number})" for suffix_number in count(1))
    return next(candidate for candidate in candidates if candidate not in used_labels)
