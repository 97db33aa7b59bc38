from pathlib import Path

import numpy as np
import pytest


@pytest.fixture(scope="session")
def shared_directory():
    """Return the directory ../shared, which contains VIPeR and the authors' reference outputs."""
    directory = Path(__file__).resolve().parents[2] / "shared"
    if not directory.is_dir():
        pytest.skip("needs ../shared")
    return directory


@pytest.fixture(autouse=True)
def isolate_cache(tmp_path_factory, monkeypatch):
    """Redirect the default descriptor cache to a temporary directory."""
    monkeypatch.setenv("REIDFUSE_CACHE", str(tmp_path_factory.getbasetemp() / "cache"))


@pytest.fixture
def write_network(tmp_path):
    """Return a function that writes a tiny ONNX network, and returns its path and its (3, 4, 2, 8) weights.

    The network averages a 16 × 8 image in 4 × 4 cells, flattens them and multiplies them by the weights.
    """
    import onnx
    from onnx import helper, numpy_helper

    def write_onnx_file(file_name="net.onnx", *, batch="N", seed=0, nhwc=False, edit=None, **save_options):
        weights = np.random.default_rng(seed).normal(size=(3, 4, 2, 8)).astype(np.float32)
        nodes = [
            helper.make_node("Transpose", ["image"], ["planes"], perm=[0, 3, 1, 2] if nhwc else [0, 1, 2, 3]),
            helper.make_node("AveragePool", ["planes"], ["cells"], kernel_shape=[4, 4], strides=[4, 4]),
            helper.make_node("Reshape", ["cells", "shape"], ["flat"]),
            helper.make_node("MatMul", ["flat", "weights"], ["features"]),
        ]
        input_shape = [batch, 16, 8, 3] if nhwc else [batch, 3, 16, 8]
        initializers = {"shape": np.array([0, -1], np.int64), "weights": weights.reshape(24, 8)}
        graph = helper.make_graph(
            nodes,
            "tiny",
            [helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, input_shape)],
            [helper.make_tensor_value_info("features", onnx.TensorProto.FLOAT, None)],
            [
                numpy_helper.from_array(constant_array, constant_name)
                for constant_name, constant_array in initializers.items()
            ],
        )
        if edit is not None:
            edit(graph)
        path = tmp_path / file_name
        path.parent.mkdir(exist_ok=True)
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path, **save_options)
        return path, weights

    return write_onnx_file
