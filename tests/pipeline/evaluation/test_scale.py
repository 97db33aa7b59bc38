"""The code paths for large datasets, run on a small one with lowered limits."""

import shutil
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from sklearn.metrics import average_precision_score

from reidfuse.data import draw_people, write_demo
from reidfuse.data.utils.errors import InputError
from reidfuse.pipeline import (
    Group,
    Matcher,
    Preset,
    Workspace,
    evaluate,
)
from reidfuse.pipeline.features import extraction
from reidfuse.pipeline.matching import cost_estimates, model, pair_tables, training, validation

PRESET = Preset(
    groups=[
        Group(feature="self", thin_components=40),
        Group(feature="lab"),
        Group(feature="bvt", learner="none"),
    ]
)


@pytest.fixture(scope="module")
def crops_directory(tmp_path_factory):
    return write_demo(tmp_path_factory.mktemp("scale") / "crops", n_people=60)


def evaluate_with_scores(crops_directory, output_directory, preset=PRESET, **options):
    result = evaluate(
        crops_directory, preset, folds=1, jobs=1, out=output_directory, save_scores=True, **options
    )
    return result, np.load(output_directory / "scores/fold-00.npz")


@pytest.fixture(autouse=True)
def disable_report(monkeypatch):
    monkeypatch.setattr("reidfuse.pipeline.evaluation.report.write_report", lambda *arguments: None)


def test_blockwise_measures_equal_direct_computation(crops_directory, tmp_path, monkeypatch):
    _, single_block_scores = evaluate_with_scores(crops_directory, tmp_path / "whole")
    monkeypatch.setattr(model, "MAX_BLOCK_PAIRS", 7 * 30)
    result, blockwise_scores = evaluate_with_scores(crops_directory, tmp_path / "blocked")
    np.testing.assert_allclose(blockwise_scores["distances"], single_block_scores["distances"], atol=1e-3)

    ranks = np.argsort(np.argsort(blockwise_scores["distances"], axis=1), axis=1).diagonal() + 1
    precisions = [
        average_precision_score(np.arange(30) == probe_index, -row)
        for probe_index, row in enumerate(blockwise_scores["distances"])
    ]
    np.testing.assert_allclose(result.cmc, [(ranks <= rank).mean() for rank in range(1, 31)])
    assert result.map == pytest.approx(np.mean(precisions))


@pytest.mark.parametrize(
    "limit", [("MAX_TABLE_ROWS", 10), ("MAX_TILE_ROWS", 25)], ids=["no tables", "many tiles"]
)
def test_pair_tables_do_not_change_distances(crops_directory, tmp_path, monkeypatch, limit):
    preset = Preset(groups=[*PRESET.groups, Group(feature="mscr"), Group(feature="pchr")])
    _, expected = evaluate_with_scores(crops_directory, tmp_path / "a", preset)
    monkeypatch.setattr(pair_tables, *limit)
    np.testing.assert_allclose(
        evaluate_with_scores(crops_directory, tmp_path / "b", preset)[1]["distances"],
        expected["distances"],
        atol=1e-2,
    )


def test_large_training_set_is_projected_once_and_model_reloads(tmp_path, monkeypatch):
    monkeypatch.setattr(training, "MAX_ANCHORS", 50)
    images, persons, cameras = draw_people(80)
    fit_calls = []
    original_fit = training.RandomizedPCA.fit
    monkeypatch.setattr(
        training.RandomizedPCA, "fit", lambda *arguments: fit_calls.append(1) or original_fit(*arguments)
    )
    preset, workspace = Preset(groups=PRESET.groups[:1]), Workspace(jobs=1)
    fitted_matcher = Matcher(preset, workspace=workspace).fit(images[:120], persons[:120], cameras[:120])
    distances = fitted_matcher.pairwise(images[121::2], images[120::2])
    assert len(fit_calls) == 1
    assert (distances.argmin(axis=1) == np.arange(20)).mean() > 0.3

    fitted_matcher.save(tmp_path / "model")
    reloaded_distances = Matcher.load(tmp_path / "model", workspace).pairwise(images[121::2], images[120::2])
    np.testing.assert_allclose(reloaded_distances, distances, atol=0.01 * distances.std())


def test_inner_folds_are_bounded_and_identity_disjoint():
    persons, cameras = np.repeat(np.arange(1500), 24), np.tile(np.arange(6).astype(str), 6000)
    for fold in validation.make_inner_folds(persons, cameras, 3, seed=0):
        assert len(fold.probes) <= validation.MAX_VALIDATION_PROBES
        assert len(fold.gallery) <= validation.MAX_VALIDATION_GALLERY
        assert set(persons[fold.probes]) == set(persons[fold.gallery])
        assert not set(persons[fold.train]) & set(persons[fold.gallery])


def test_reranking_does_not_change_main_measures(crops_directory):
    without_reranking, with_reranking = (
        evaluate(crops_directory, PRESET, folds=1, jobs=1, rerank=rerank) for rerank in (False, True)
    )
    assert without_reranking.reranked is None
    assert with_reranking.cmc == without_reranking.cmc != with_reranking.reranked["cmc"]
    assert with_reranking.reranked["nauc"] > 0.8


def test_interrupted_run_resumes_from_cache(crops_directory, tmp_path, monkeypatch):
    extracted_images, run_extractors = [], extraction.run_extractors

    def count_and_extract(specs, images):
        if len(extracted_images) == interrupt_after_count:
            raise KeyboardInterrupt
        extracted_images.extend(images)
        return run_extractors(specs, images)

    monkeypatch.setattr(extraction, "run_extractors", count_and_extract)
    interrupt_after_count = 64
    with pytest.raises(KeyboardInterrupt):
        evaluate(crops_directory, PRESET, folds=1, jobs=1, cache=tmp_path)
    interrupt_after_count = None
    evaluate(crops_directory, PRESET, folds=1, jobs=1, cache=tmp_path)
    assert len(extracted_images) == 120


@pytest.mark.parametrize(
    ("target", "name", "value", "message"),
    [
        (psutil, "virtual_memory", lambda: SimpleNamespace(available=1000), "of memory.*`preset='fast'`"),
        (shutil, "disk_usage", lambda directory: SimpleNamespace(free=1000), "`cache` to a larger disk"),
        (cost_estimates, "MAX_MATCHING_SECONDS", 1e-6, "pchr would need .* image pairs. Remove it"),
    ],
    ids=["memory", "disk", "time"],
)
def test_resource_limits_are_checked_before_extraction(
    crops_directory, monkeypatch, target, name, value, message
):
    monkeypatch.setattr(target, name, value)
    monkeypatch.setattr(extraction, "run_extractors", None)
    with pytest.raises(InputError, match=message):
        evaluate(crops_directory, features="lab,pchr", jobs=1, cache=False)
