"""`evaluate`: the ranking accuracy of a preset or a fitted model on a dataset."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from reidfuse.data import Dataset, expand_user_path
from reidfuse.data.utils.errors import InputError
from reidfuse.pipeline.evaluation.breakdowns import measure_accept_rates, measure_camera_pairs
from reidfuse.pipeline.evaluation.experiment import Experiment
from reidfuse.pipeline.evaluation.fold import run_fold
from reidfuse.pipeline.evaluation.results import Evaluation, average_measures, summarize_folds
from reidfuse.pipeline.evaluation.saved_model import score_saved_model
from reidfuse.pipeline.evaluation.score_export import SCORES_PATTERN, write_scores
from reidfuse.pipeline.evaluation.scoring import FoldScores
from reidfuse.pipeline.evaluation.split_identity import identify_splits
from reidfuse.pipeline.matching.matcher import Matcher
from reidfuse.pipeline.matching.model import ModelConfig
from reidfuse.pipeline.matching.summary import CHANCE_LABELS_MESSAGE, TrainingSummary
from reidfuse.pipeline.presets.loader import Preset, iter_preset_files, load_preset
from reidfuse.pipeline.runtime.io import PathLike, write_json
from reidfuse.pipeline.runtime.output_paths import (
    check_inputs_preserved,
    check_output_path,
    find_outputs,
    iter_data_files,
)
from reidfuse.pipeline.runtime.resources import check_memory
from reidfuse.pipeline.runtime.workspace import Workspace

OUTPUT_PATTERNS = ("results.json", "report.html", "cmc.png")


def evaluate(
    data: PathLike | Dataset,
    preset: PathLike | Preset | None = None,
    *,
    model: PathLike | Matcher | None = None,
    splits: PathLike | None = None,
    folds: int | None = None,
    seed: int = 0,
    probe_camera: str | None = None,
    features: str | Sequence[str] | None = None,
    learner: str | None = None,
    normalizer: str | None = None,
    weighting: str | None = None,
    network: PathLike | None = None,
    network_input: str | None = None,
    labels: str | int = "all",
    pool: str = "images",
    single_shot: bool = False,
    rerank: bool = False,
    out: PathLike | None = None,
    save_scores: bool = False,
    layout: str | None = None,
    skip_unreadable: bool = False,
    jobs: int | None = None,
    cache: bool | PathLike = True,
    workspace: Workspace | None = None,
) -> Evaluation:
    """Fit a preset on each fold's training persons, and measure its ranking accuracy on the test persons.

    Parameters
    ----------
    data : path or Dataset
        A directory in a recognized layout, or a CSV manifest.
    preset : str, path or Preset, optional
        By default "classic".
    model : path or Matcher, optional
        Score this fitted model on each fold's test images, and fit nothing. It raises `InputError` if the
        model was fitted on any of them.
    splits : path, optional
        A JSON list of ``{"train": [person, ...], "test": [person, ...]}``. Without it, the dataset's
        fixed split or else random halves.
    folds : int, optional
        The number of random halves (ten by default), or of leading entries of `splits` to use.
    seed : int, default=0
    probe_camera : str, optional
    features, learner, normalizer, weighting, network, network_input : optional
        Overrides of the preset; see `load_preset`.
    labels : {"all", "tracks", "none"} or int, default="all"
        The training labels to keep. "tracks" turns each person in each camera into a track, and a number
        keeps the labels of that many persons. The training images and the test protocol do not change.
    pool : {"images", "tracks"}, default="images"
        The unit of matching. With "tracks" it is a track, or else a person in a camera, and the distance
        between two units is the mean distance between their images.
    single_shot : bool, default=False
        In each fold, test one random image of each person in each camera. Training uses all images.
    rerank : bool, default=False
        Also measure k-reciprocal re-ranking, which uses the other test images.
    out : path, optional
        The output directory for ``results.json``, ``cmc.png`` and ``report.html``.
    save_scores : bool, default=False
        Add each fold's distances, persons and cameras to `out`.
    layout : str, optional
        The layout's name, for a directory that matches several.
    skip_unreadable : bool, default=False
    jobs, cache : optional
        Those of `Workspace`.
    workspace : Workspace, optional
        Replaces `jobs` and `cache`.
    """
    if save_scores and out is None:
        raise InputError("`save_scores` needs an output directory. Set `out`.")
    if out is not None:
        check_output_path(out, data, is_directory=True)
    workspace = workspace or Workspace(jobs=jobs, cache=cache)
    overrides: dict[str, Any] = {
        "features": features,
        "learner": learner,
        "normalizer": normalizer,
        "weighting": weighting,
        "network": network,
        "network_input": network_input,
    }
    matcher, model_path = None, None if isinstance(model, Matcher | None) else str(model)
    if model is None:
        preset = "classic" if preset is None else preset
        loaded_preset = load_preset(preset, **overrides)
        preset_files = iter_preset_files(preset, loaded_preset)
    else:
        _check_no_fitting_options(preset=preset, labels=None if labels == "all" else labels, **overrides)
        matcher = model if isinstance(model, Matcher) else Matcher.load(model, workspace)
        preset_files = iter_preset_files(matcher.preset)
    if out is not None:
        output_paths = find_outputs(
            out, [*OUTPUT_PATTERNS, SCORES_PATTERN] if save_scores else OUTPUT_PATTERNS
        )
        data_files = iter_data_files(data, layout=layout)
        check_inputs_preserved(output_paths, [splits, model_path], preset_files, data_files)
    with workspace:
        experiment = Experiment(
            data,
            workspace,
            splits=splits,
            folds=folds,
            seed=seed,
            probe_camera=probe_camera,
            layout=layout,
            skip_unreadable=skip_unreadable,
            labels=labels,
            pool=pool,
            single_shot=single_shot,
            needs_training=matcher is None,
        )
        experiment.configuration["model"] = "in memory" if isinstance(model, Matcher) else model_path
        if save_scores:
            pair_count = sum(
                len(scoring_set.probes) * len(scoring_set.gallery) for scoring_set in experiment.scoring_sets
            )
            check_memory(16 * pair_count, "`save_scores`", "Omit it, or reduce `folds`.")
        if matcher is None:
            config = experiment.build_config(loaded_preset)
            fold_runner = partial(run_fold, rerank=rerank, keep_distances=save_scores)
            fold_results = experiment.map_folds(fold_runner, config, experiment.prepare_descriptors(config))
            experiment.add_notes(
                *_format_training_notes([result.summary for result in fold_results if result.summary])
            )
            fold_scores = [result.scores for result in fold_results]
            group_weights = dict(enumerate(np.mean([result.weights for result in fold_results], axis=0)))
        else:
            fitted_model, config = matcher.model_, matcher.model_.config
            fold_scores = score_saved_model(
                experiment, fitted_model, rerank=rerank, keep_distances=save_scores
            )
            group_weights = {
                group_model.index: fitted_model.weights[group_model.index]
                for group_model in fitted_model.group_models
            }
    evaluation = _build_evaluation(experiment, config, group_weights, fold_scores)
    if out is not None:
        _write_outputs(expand_user_path(out), evaluation, experiment, fold_scores)
    return evaluation


def _check_no_fitting_options(**options: object) -> None:
    if option_names := [f"`{name}`" for name, value in options.items() if value is not None]:
        raise InputError(f"With `model`, nothing is fitted. Omit {', '.join(option_names)}.")


def _format_training_notes(summaries: list[TrainingSummary]) -> list[str]:
    if 2 * sum(summary.is_at_chance for summary in summaries) >= len(summaries):
        return [CHANCE_LABELS_MESSAGE]
    prefix = "In the first fold: " if len(summaries) > 1 else ""
    return [] if summaries[0].association is None else [prefix + " ".join(summaries[0].format_notes())]


def _build_evaluation(
    experiment: Experiment,
    config: ModelConfig,
    group_weights: dict[int, float],
    fold_scores: list[FoldScores],
) -> Evaluation:
    """Summarize `fold_scores`. `group_weights` is keyed by group index, in the order of the scored groups."""
    groups = [
        {"name": config.groups[index].name, "learner": config.groups[index].learner, "weight": float(weight)}
        | average_measures([scores.groups[position] for scores in fold_scores])
        for position, (index, weight) in enumerate(group_weights.items())
    ]
    reranked_rankings = [scores.reranked for scores in fold_scores if scores.reranked is not None]
    probe_persons = [
        scoring_set.persons[scoring_set.probes.first_rows[scores.has_match]]
        for scoring_set, scores in zip(experiment.scoring_sets, fold_scores, strict=True)
    ]
    measures = summarize_folds([scores.fused for scores in fold_scores], probe_persons)
    dataset_identity, fold_identities = identify_splits(experiment)
    for fold, fold_identity in zip(measures["folds"], fold_identities, strict=True):
        fold |= fold_identity
    return Evaluation(
        **measures,
        groups=groups,
        camera_pairs=measure_camera_pairs(experiment.scoring_sets, fold_scores),
        accept_rates=measure_accept_rates(fold_scores),
        dataset=dataset_identity,
        reranked=summarize_folds(reranked_rankings, probe_persons) if reranked_rankings else None,
        **experiment.get_metadata(
            rerank=bool(reranked_rankings), preset=config.preset.model_dump(mode="json")
        ),
    )


def _write_outputs(
    output_directory: Path, evaluation: Evaluation, experiment: Experiment, fold_scores: list[FoldScores]
) -> None:
    from reidfuse.pipeline.evaluation.report import write_report  # Matplotlib is slow to import.

    write_json(output_directory / "results.json", evaluation.to_dict())
    if fold_scores[0].distances is not None:
        write_scores(output_directory, experiment, fold_scores)
    write_report(output_directory, evaluation, experiment, fold_scores[0])
