"""The `network` extractor, on tiny generated networks."""

import hashlib
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from onnx import TensorProto, helper

from reidfuse.data.utils.errors import InputError
from reidfuse.extractors import Network
from reidfuse.extractors.deep import _openvino

IMAGES = np.random.default_rng(0).integers(0, 256, (7, 16, 8, 3), np.uint8)
INPUTS_BY_CONVENTION = {
    "imagenet": (IMAGES / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225],
    "rgb255": IMAGES,
    "bgr255": IMAGES[..., ::-1],
}


def assert_matches_numpy(descriptors, weights, convention="rgb255"):
    cells = INPUTS_BY_CONVENTION[convention].reshape(-1, 4, 4, 2, 4, 3).mean(axis=(2, 4))
    expected = np.einsum("nyxc,cyxd->nd", cells, weights)
    np.testing.assert_allclose(descriptors, expected, atol=1e-5 * np.abs(expected).max())


def convert_to_ir(path):
    openvino = _openvino.import_openvino()
    openvino.save_model(openvino.Core().read_model(path), path.with_suffix(".xml"), compress_to_fp16=False)
    return path.with_suffix(".xml")


def append_node(graph, operator, *inputs, **attributes):
    graph.node.append(helper.make_node(operator, inputs, [f"node{len(graph.node)}"], **attributes))
    graph.output[0].name = graph.node[-1].output[0]
    return graph.output[0].name


def append_reshape(graph, shape):
    tensor_name = f"shape{len(graph.node)}"
    graph.initializer.append(helper.make_tensor(tensor_name, TensorProto.INT64, [len(shape)], shape))
    return append_node(graph, "Reshape", graph.output[0].name, tensor_name)


def get_input_type(graph):
    return graph.input[0].type.tensor_type


@pytest.mark.parametrize("convention", INPUTS_BY_CONVENTION)
@pytest.mark.parametrize("nhwc", [False, True])
def test_descriptor_matches_numpy(write_network, convention, nhwc):
    path, weights = write_network(nhwc=nhwc)

    assert_matches_numpy(Network(path, convention).transform(IMAGES), weights, convention)


@pytest.mark.parametrize(
    ("batch", "output_shape", "batch_size"),
    [("N", [0, -1], 1), (1, [1, -1], 1), (4, [0, 8, 1, 1], 1), (4, [4, -1], 4), (4, [4, 8], 4)],
)
def test_descriptor_is_batch_independent(write_network, batch, output_shape, batch_size):
    path, weights = write_network(batch=batch, edit=lambda graph: append_reshape(graph, output_shape))
    extractor = Network(path, "rgb255")

    descriptors = extractor.transform(IMAGES)

    assert extractor._load_network().input_shape[0] == batch_size
    assert_matches_numpy(descriptors, weights)
    np.testing.assert_array_equal(descriptors, [extractor.transform([image])[0] for image in IMAGES])


def test_fixed_batch_size_is_kept_if_reducing_it_changes_values(write_network):
    def normalize_with_constant_batch_size(graph):
        append_node(graph, "LpNormalization", append_reshape(graph, [4, -1]), axis=1)
        append_reshape(graph, [-1, 8])

    extractor = Network(write_network(batch=4, edit=normalize_with_constant_batch_size)[0], "rgb255")

    np.testing.assert_allclose(np.linalg.norm(extractor.transform(IMAGES), axis=1), 1, rtol=1e-5)


def test_crop_is_resized_to_input_size(write_network):
    path, weights = write_network()

    assert_matches_numpy(Network(path, "rgb255").transform(IMAGES.repeat(3, 1).repeat(5, 2)), weights)


def test_dynamic_image_size_defaults_to_256_by_128(write_network):
    def make_size_dynamic(graph):
        for dimension, dimension_name in zip(get_input_type(graph).shape.dim[2:], "HW", strict=True):
            dimension.dim_param = dimension_name
        del graph.node[1:]
        append_node(graph, "ReduceSum", "planes", "axes")
        graph.initializer.append(helper.make_tensor("axes", TensorProto.INT64, [2], [2, 3]))

    extractor = Network(write_network(edit=make_size_dynamic)[0], "rgb255")

    assert extractor.transform([np.ones((9, 9, 3), np.uint8)]).tolist() == [[256 * 128] * 3]


def test_integer_input_accepts_only_0_to_255(write_network):
    def use_uint8_input(graph):
        get_input_type(graph).elem_type = TensorProto.UINT8
        graph.node[0].input[0] = "floats"
        graph.node.insert(0, helper.make_node("Cast", ["image"], ["floats"], to=TensorProto.FLOAT))

    path, weights = write_network(edit=use_uint8_input)

    assert_matches_numpy(Network(path, "rgb255").transform(IMAGES), weights)
    with pytest.raises(InputError, match="integer input"):
        Network(path, "imagenet").transform(IMAGES)


def test_inference_uses_float32_and_one_thread(write_network):
    compiled_model = Network(write_network()[0], "rgb255")._load_network()._compiled_model

    assert compiled_model.get_property("INFERENCE_PRECISION_HINT").get_type_name() == "f32"
    assert compiled_model.get_property("INFERENCE_NUM_THREADS") == 1


def test_concurrent_calls_on_pickled_copy_give_equal_descriptors(write_network):
    extractor = Network(write_network()[0], "rgb255")
    extractor.get_environment()
    expected, unpickled_extractor = extractor.transform(IMAGES), pickle.loads(pickle.dumps(extractor))

    with ThreadPoolExecutor(4) as pool:
        rows = list(pool.map(lambda index: unpickled_extractor.transform([IMAGES[index % 7]])[0], range(70)))

    np.testing.assert_array_equal(rows, np.tile(expected, (10, 1)))


@pytest.mark.parametrize("file_format", ["onnx", "external", "ir"])
def test_revision_is_sha256_of_graph_and_weights(write_network, file_format):
    save_options = {"save_as_external_data": True, "location": "net.bin", "size_threshold": 200}
    path, weights = write_network(**save_options) if file_format == "external" else write_network()
    path = convert_to_ir(path) if file_format == "ir" else path
    paths = [path] if file_format == "onnx" else [path, path.with_suffix(".bin")]
    extractor = Network(path, "rgb255")

    expected_digest = hashlib.sha256(b"".join(file_path.read_bytes() for file_path in paths)).hexdigest()
    assert extractor.get_environment() == {"revision": expected_digest}
    assert_matches_numpy(extractor.transform(IMAGES), weights)

    paths[-1].unlink()
    with pytest.raises(InputError, match=paths[-1].name):
        extractor.transform(IMAGES)


def test_overwritten_file_is_reloaded_unless_its_revision_was_read(write_network):
    path, _ = write_network()
    pinned_extractor, unpinned_extractor = Network(path, "rgb255"), Network(path, "rgb255")
    pinned_extractor.get_environment()
    unpinned_extractor.transform(IMAGES)

    _, weights = write_network(seed=1)

    assert_matches_numpy(unpinned_extractor.transform(IMAGES), weights)
    with pytest.raises(InputError, match="was modified"):
        pinned_extractor.transform(IMAGES)


def test_name_is_resolved_under_weights_directory(write_network, monkeypatch):
    path, _ = write_network("weights/osnet.onnx")
    with pytest.raises(InputError, match="REIDFUSE_WEIGHTS"):
        Network("osnet.onnx", "rgb255").resolve_path()

    monkeypatch.setenv("REIDFUSE_WEIGHTS", str(path.parent))

    assert Network("osnet.onnx", "rgb255").resolve_path() == path


@pytest.mark.parametrize("file_name", ["net.onnx", "net.xml", "net.pt"])
@pytest.mark.parametrize("content", [b"", b"version https://git-lfs.github.com/spec/v1\n", b"<html></html>"])
def test_invalid_network_file_is_rejected(tmp_path, file_name, content):
    for path in tmp_path / file_name, tmp_path / "net.bin":
        path.write_bytes(content)

    with pytest.raises(InputError, match=file_name):
        Network(tmp_path / file_name, "rgb255").transform(IMAGES)


def test_truncated_ir_weights_are_rejected(write_network):
    path = convert_to_ir(write_network()[0])
    path.with_suffix(".bin").write_bytes(bytes(100))

    with pytest.raises(InputError, match="cannot run"):
        Network(path, "rgb255").transform(IMAGES)


def add_output(graph):
    graph.output.append(helper.make_tensor_value_info("flat", TensorProto.FLOAT, None))


def use_gray_input(graph):
    get_input_type(graph).shape.dim[1].dim_value = 1
    del graph.node[2:]
    graph.output[0].name = "cells"


def subtract_batch_mean(graph):
    append_node(graph, "Sub", "features", append_node(graph, "ReduceMean", "features", axes=[0]))


@pytest.mark.parametrize(
    ("edit", "expected_message"),
    [
        (add_output, "2 outputs"),
        (use_gray_input, r"Expected \[N,3,H,W\]"),
        (lambda graph: append_node(graph, "Relu", "cells"), "one vector for each image"),
        (lambda graph: append_node(graph, "NoSuchOperator", "features"), "cannot run"),
        (subtract_batch_mean, "depends on the rest of the batch"),
    ],
)
def test_unsupported_graph_is_rejected(write_network, edit, expected_message):
    with pytest.raises(InputError, match=expected_message):
        Network(write_network(batch=3, edit=edit)[0], "rgb255").transform(IMAGES)


def test_non_finite_output_is_rejected(write_network):
    path, _ = write_network(edit=lambda graph: append_node(graph, "Exp", "features"))

    with pytest.raises(InputError, match="NaN or infinity"):
        Network(path, "rgb255").transform(IMAGES)


@pytest.mark.parametrize(
    ("model", "convention", "parameter_name"),
    [(None, "rgb255", "model"), ("a", None, "input"), ("a", "RGB", "input")],
)
def test_fit_rejects_invalid_parameter(model, convention, parameter_name):
    with pytest.raises(InputError, match=f"`{parameter_name}`"):
        Network(model, convention).fit()


def test_missing_extra_error_has_install_command(write_network, monkeypatch):
    monkeypatch.setitem(sys.modules, "openvino", None)

    with pytest.raises(InputError, match=r'pip install "\.\[network\]"'):
        Network(write_network()[0], "rgb255").transform(IMAGES)


TELEMETRY_CHECK_SCRIPT = """
import sys
import numpy as np
from reidfuse.extractors import Network

blocked_events = []

def block_connections(event, arguments):
    # OpenVINO's telemetry sends from a child process, so block those too.
    if event.startswith(("socket.", "urllib.", "subprocess.", "os.fork", "os.posix_spawn", "os.exec")):
        blocked_events.append(event)
        raise OSError(event)

sys.addaudithook(block_connections)
assert "openvino" not in sys.modules
Network(sys.argv[1], "rgb255").transform([np.zeros((16, 8, 3), np.uint8)])
assert "openvino" in sys.modules and "torch" not in sys.modules
print(blocked_events, [name for name in sys.modules if "telemetry" in name or "tools.ovc" in name])
"""


def test_openvino_sends_no_usage_data_and_writes_no_file(write_network, tmp_path):
    home_directory = tmp_path / "home"
    home_directory.mkdir()
    # The telemetry disables itself in CI, which would hide a regression.
    environment = {
        variable: value
        for variable, value in os.environ.items()
        if variable not in ("CI", "TF_BUILD", "JENKINS_URL")
    }
    environment |= {"HOME": str(home_directory), "LOCALAPPDATA": str(home_directory)}

    command = [sys.executable, "-c", TELEMETRY_CHECK_SCRIPT, write_network()[0]]
    process = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)

    assert process.stdout.strip() == "[] []", process.stderr
    assert not list(home_directory.iterdir())
