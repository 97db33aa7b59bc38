import re

import numpy as np
import pytest

from reidfuse.data.utils.errors import InputError
from reidfuse.pipeline import Matcher, load_preset
from reidfuse.pipeline.presets.loader import list_preset_names

ENCODERS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "windows-1252": lambda text: text.encode("cp1252"),
    "spaces": lambda text: ("\n\n" + text.replace("\n", " \t\n  ")).encode(),
    "uppercase": lambda text: text.replace('"xqda"', '"XQDA"').replace('"zscore"', '"ZScore "').encode(),
}


def write_preset(path, text):
    path.write_text(text, encoding="utf-8")
    return path


@pytest.mark.parametrize("name", list_preset_names())
def test_built_in_presets_load(name):
    preset = load_preset(name)

    assert (preset.name, bool(preset.description)) == (name, True)


@pytest.mark.parametrize("encoding", ENCODERS)
def test_preset_loads_in_each_text_encoding(small_preset_path, tmp_path, encoding):
    (path := tmp_path / "small.toml").write_bytes(
        ENCODERS[encoding](small_preset_path.read_text(encoding="utf-8"))
    )

    assert load_preset(path) == load_preset(small_preset_path)


def test_overrides_replace_groups_or_learner(small_preset_path):
    def load_groups(**overrides):
        return [
            (group.feature, group.learner, group.learner_parameters)
            for group in load_preset(small_preset_path, **overrides).groups
        ]

    assert load_groups(features="bvt, elf,bvt") == [("bvt", "xqda", {}), ("elf", "xqda", {})]
    assert load_groups(features=["bvt"], learner="none") == [("bvt", "none", {})]
    assert load_groups(learner="lfda") == [("lab", "lfda", {}), ("lbp", "lfda", {})]


def test_extends_appends_groups_and_overrides_other_keys(small_preset_path, tmp_path):
    write_preset(tmp_path / "base.toml", small_preset_path.read_text(encoding="utf-8"))
    text = 'extends = "base.toml"\nweighting = "equal"\n[[groups]]\nfeature = "bvt"'

    preset = load_preset(write_preset(tmp_path / "derived.toml", text))

    assert [group.feature for group in preset.groups] == ["lab", "lbp", "bvt"]
    assert (preset.name, preset.normalizer, preset.weighting) == ("derived", "zscore", "equal")


def test_feature_table_lookup_is_case_insensitive(tmp_path):
    preset = load_preset(
        write_preset(tmp_path / "p.toml", '[features.lab]\nscale = 2\n[[groups]]\nfeature = "Lab"')
    )

    assert preset.resolve_feature(preset.groups[0].feature).scale == 2


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", "groups: Field required"),
        ("groups = [", "not valid TOML"),
        ('extends = "invalid.toml"', "extends itself"),
        ('extends = "nothing"', "invalid.toml: extends: Unknown preset 'nothing'. Choose from: classic"),
        ('extends = "fast"\n[[groups]]\nfeatures = "lab"', "groups 1 features: Unknown key"),
        ('extends = "fast"\n[features.soft_colors]\nscale = 2', "Unknown feature 'soft_colors'"),
        ('[[group]]\nfeature = "lab"', "group: Unknown key. Choose from: extends, name"),
        ('[[groups]]\nfeature = "lab"\nlerner = "xqda"', "groups 1 lerner: Unknown key"),
        ('[[groups]]\nfeature = "hog"', "Unknown feature 'hog'. Choose from: lab"),
        ('[[groups]]\nfeature = "lab"\nparameters = { bins = 3 }', "Unknown parameter 'bins' of lab"),
        ('[[groups]]\nfeature = "lomo"\nparameters = { mirror = "no" }', "like False, got 'no'"),
        ('[[groups]]\nfeature = "lab"\nlearner_parameters = { ridge = nan }', "ridge of xqda"),
        ('[[groups]]\nfeature = "lab"\nlearner = "nfst"\nlearner_parameters.kernel = 1', "kernel of nfst"),
        ('[[groups]]\nfeature = "lab"\nlearner = "camera-lda"\nlearner_parameters.max_outputs = "9"', "int"),
        ('[[groups]]\nfeature = ["lab", "mscr"]', "a separate group"),
        ('inner_folds = 1\n[[groups]]\nfeature = "lab"', "inner_folds"),
    ],
)
def test_invalid_preset_error_names_location(run_failing_cli, crops_directory, tmp_path, text, expected):
    assert expected in run_failing_cli(
        "evaluate", crops_directory, "--preset", write_preset(tmp_path / "invalid.toml", text)
    )


def test_corrupt_preset_gives_result_or_input_error(
    small_preset_path, training_people, serial_workspace, tmp_path
):
    text = small_preset_path.read_text(encoding="utf-8") + "per_region = false\n[features.lab]\npower = 0.5\n"
    tokens = re.findall(r'"[^"]*"|[\w.]+|\W', text)
    value_indices = [index + 2 for index, token in enumerate(tokens) if token == "="]
    invalid_values = [
        "0",
        "-1",
        "1e308",
        "inf",
        "true",
        '""',
        "[]",
        "{}",
        "[1]",
        '["lab"]',
        "2024-01-01",
        "\0",
        "[",
        "\n",
    ]
    rng = np.random.default_rng(0)
    training_subset = [column[:16] for column in training_people]
    result_kinds = set()
    for _ in range(150):
        corrupted_tokens = list(tokens)
        corrupted_tokens[rng.choice(value_indices) if rng.random() < 0.7 else rng.integers(len(tokens))] = (
            rng.choice(invalid_values)
        )
        try:
            matcher = Matcher(
                write_preset(tmp_path / "corrupt.toml", "".join(corrupted_tokens)), workspace=serial_workspace
            ).fit(*training_subset)
            assert np.isfinite(matcher.pairwise(training_subset[0][:2], training_subset[0][:2])).all()
            result_kinds.add("result")
        except InputError as error:
            assert re.search(r"corrupt\.toml|must be|Set |Choose from", str(error)), error
            result_kinds.add("error")

    assert result_kinds == {"result", "error"}
