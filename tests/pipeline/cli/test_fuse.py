import numpy as np
import pytest


def generate_matrices(seed, size=40):
    rng = np.random.default_rng(seed)
    return {
        "signal": rng.normal(size=(size, size)) - 3 * np.eye(size),
        "noise": 100 * rng.normal(size=(size, size)),
    }


@pytest.fixture
def write_inputs(tmp_path):
    def write_files(train=(), test=(), labels=range(40)):
        persons = {"probe_persons": list(labels), "gallery_persons": list(labels)}
        arrays_by_file = {
            "train": generate_matrices(0) | persons | dict(train),
            "test": generate_matrices(1, 9) | dict(test),
        }
        for name, arrays in arrays_by_file.items():
            np.savez(tmp_path / name, **{key: value for key, value in arrays.items() if value is not None})
        return ["fuse", tmp_path / "train.npz", tmp_path / "test.npz", "--out", tmp_path / "out.npz"]

    return write_files


@pytest.mark.parametrize("labels", [range(40), [f"é {index}" for index in range(40)]])
def test_output_is_weighted_sum_of_z_scores(run_cli, write_inputs, tmp_path, labels):
    assert "signal" in run_cli(*write_inputs(labels=labels)).stdout

    fused_arrays = np.load(tmp_path / "out.npz")
    train_matrices = generate_matrices(0)
    test_matrices = generate_matrices(1, 9)
    assert fused_arrays["names"].tolist() == ["signal", "noise"]
    assert fused_arrays["weights"][0] > 0.8
    z_scores = [
        (test_matrices[key] - train_matrices[key].mean()) / train_matrices[key].std()
        for key in train_matrices
    ]
    np.testing.assert_allclose(
        fused_arrays["distances"], np.tensordot(fused_arrays["weights"], z_scores, 1), atol=1e-2
    )


def test_invalid_file_error_names_file_and_cause(run_failing_cli, write_inputs):
    matrix_with_nan = generate_matrices(1, 9)["noise"]
    matrix_with_nan[2, 7] = np.nan

    message = run_failing_cli(*write_inputs(test={"noise": matrix_with_nan}))

    assert all(substring in message for substring in ("test.npz", "'noise'", "2", "7")), message
    assert "train.npz has no 'probe_persons'" in run_failing_cli(*write_inputs(train={"probe_persons": None}))
    assert "'noise'" in run_failing_cli(*write_inputs(test={"noise": None}))
    assert "Python objects" in run_failing_cli(
        *write_inputs(train={"probe_persons": np.arange(40).astype(object)})
    )
    assert "datetime64" in run_failing_cli(
        *write_inputs(train={"probe_persons": np.arange(40).astype("M8[D]")})
    )
    assert "zscore" in run_failing_cli(*write_inputs(), "--normalizer", "z")
    assert "would change the input" in run_failing_cli(*write_inputs()[:4], write_inputs()[1])


@pytest.mark.filterwarnings("ignore:overflow")
def test_corrupt_files_give_finite_distances_or_input_error(run_cli, write_inputs, tmp_path):
    rng = np.random.default_rng(0)
    invalid_values = [
        None,
        1,
        "x",
        [],
        [[]],
        np.zeros(40),
        np.arange(40.0) + 0.5,
        np.full(40, b"\xff"),
        np.zeros((40, 1)),
    ]
    invalid_values += [
        np.full((size, size), value) for size in (9, 40) for value in (0, 1e308, np.inf, "a", 1j, True)
    ]
    keys = ["signal", "noise", "extra", "probe_persons", "gallery_persons", "probe_cameras", "probe_paths"]
    for _ in range(150):
        command = write_inputs(
            **{
                rng.choice(["train", "test"]): {
                    rng.choice(keys): invalid_values[rng.integers(len(invalid_values))]
                }
            }
        )
        if rng.random() < 0.2:
            command[1].write_bytes(command[1].read_bytes()[: rng.integers(30_000)])

        result = run_cli(*command)

        if result.exit_code == 0:
            assert np.isfinite(np.load(tmp_path / "out.npz")["distances"]).all()
        else:
            assert result.exit_code == 2 and str(tmp_path) in result.stderr, result
