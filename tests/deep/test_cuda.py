"""The backbones on a CUDA device, on tiny networks with random weights."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from reidfuse.data import draw_people
from reidfuse.data.utils.errors import InputError
from reidfuse.extractors import EXTRACTORS
from reidfuse.extractors.deep import _checkpoints
from reidfuse.pipeline import Feature, Workspace
from reidfuse.pipeline.features.extraction import extract_to_cache
from reidfuse.pipeline.features.groups import build_extractor_spec

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

SMALL_PARAMETERS = {"layers": [2, 4], "grids": [[8, 4], [6, 5]], "n_stripes": 4, "device": "cuda"}
TINY_CONFIG = {"hidden_size": 16, "num_hidden_layers": 5, "num_attention_heads": 2, "intermediate_size": 32}


@pytest.fixture(scope="module")
def images():
    """More images than one task of `extract_to_cache` holds, with a partial last batch."""
    return list(draw_people(20)[0][:37])


@pytest.fixture(params=["dinov2", "siglip2"])
def feature(request, tmp_path):
    """A backbone feature whose `model` is a checkpoint directory with random weights."""
    torch.manual_seed(0)
    model_class = getattr(transformers, EXTRACTORS[request.param].architecture)
    model_class(model_class.config_class(**TINY_CONFIG)).save_pretrained(tmp_path)
    return Feature(extractor=request.param, parameters=SMALL_PARAMETERS | {"model": str(tmp_path)})


def create_extractor(feature, **parameters):
    return EXTRACTORS[feature.extractor](**feature.parameters | parameters)


@pytest.mark.parametrize("device", ["auto", "cuda", "cuda:0"])
def test_float32_matches_cpu(feature, images, device):
    extractor = create_extractor(feature, device=device, precision="float32")
    expected = create_extractor(feature, device="cpu", precision="float32").transform(images)

    assert extractor.get_environment()["device"] == "cuda"
    # By default, cuDNN may compute the patch embedding in TF32, which has a 10-bit mantissa.
    np.testing.assert_allclose(extractor.transform(images), expected, atol=1e-3)


def test_bfloat16_is_close_to_float32(feature, images):
    full_precision = create_extractor(feature, precision="float32").transform(images)
    half_precision = create_extractor(feature, precision="bfloat16").transform(images)

    assert np.vecdot(full_precision, half_precision).min() > 0.995


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_descriptor_is_batch_independent(feature, images, precision):
    extractor = create_extractor(feature, precision=precision)

    unbatched = np.concatenate([extractor.transform([image]) for image in images])
    np.testing.assert_array_equal(extractor.transform(images), unbatched)


def test_threads_share_one_network(feature, images):
    extractor, image_lists = create_extractor(feature), [images, images[::-1]]
    _checkpoints.load_network.cache_clear()

    with ThreadPoolExecutor(2) as executor:
        descriptors = list(executor.map(extractor.transform, image_lists))

    assert _checkpoints.load_network.cache_info().misses == 1
    np.testing.assert_array_equal(descriptors, [extractor.transform(batch) for batch in image_lists])


def test_pipeline_extracts_in_calling_process(feature, images):
    spec = build_extractor_spec(feature)
    _checkpoints.load_network.cache_clear()

    with Workspace(jobs=2, cache=False) as workspace:
        reader = extract_to_cache([spec], images, workspace)
        assert _checkpoints.load_network.cache_info().misses == 1
        descriptors = reader.read(spec, range(len(images)))

    np.testing.assert_array_equal(descriptors, spec.extractor.transform(images))


def test_invalid_device_index_is_input_error(feature, images):
    with pytest.raises(InputError, match=r"`device`.*cuda:0"):
        create_extractor(feature, device=f"cuda:{torch.cuda.device_count()}").transform(images)


def test_out_of_memory_is_recoverable_input_error(feature, images):
    # The input tensor is larger than any free block that the caching allocator retains.
    extractor = create_extractor(feature, grids=[[32, 32]], precision="float32")
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(0.0)
    try:
        with pytest.raises(InputError, match="cuda is out of memory"):
            extractor.transform(images[:1])
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)

    assert np.isfinite(extractor.transform(images[:1])).all()
