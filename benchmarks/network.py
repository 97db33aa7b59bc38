"""Compare `Network` with OpenVINO called directly, in its descriptors and its CPU time.

python benchmarks/network.py path/to/VIPeR path/to/network.onnx imagenet
"""

import argparse
import time
from pathlib import Path

import cv2
import numpy as np

from reidfuse.data import read_image
from reidfuse.extractors import Network
from reidfuse.extractors.deep._openvino import CPU_CONFIG, import_openvino

BATCH_SIZE, BATCH_COUNT = 16, 12


def build_reference(path, convention):
    """Return a function from images to descriptors, for a network with a static NCHW image size."""
    core = import_openvino().Core()
    model = core.read_model(path)
    batch_size, _, height, width = (max(size.get_min_length(), 1) for size in model.input().partial_shape)
    model.reshape([batch_size, 3, height, width])
    compiled_model = core.compile_model(model, "CPU", CPU_CONFIG)

    def run_reference(images):
        inputs = cv2.dnn.blobFromImages(images, size=(width, height), swapRB=convention == "bgr255")
        if convention == "imagenet":
            inputs -= 255 * np.float32([0.485, 0.456, 0.406])[:, None, None]
            inputs /= 255 * np.float32([0.229, 0.224, 0.225])[:, None, None]
        return np.concatenate(
            [compiled_model(batch)[0] for batch in np.split(inputs, len(images) // batch_size)]
        )

    return run_reference


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("viper", type=Path)
    parser.add_argument("network", type=Path)
    parser.add_argument("input")
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    images = [read_image(path) for path in sorted(arguments.viper.rglob("*.bmp"))[: BATCH_SIZE * BATCH_COUNT]]
    functions = (
        Network(arguments.network, arguments.input).transform,
        build_reference(arguments.network, arguments.input),
    )
    seconds, max_error = np.zeros((BATCH_COUNT, 2)), 0
    for batch_index in range(BATCH_COUNT):
        batch, outputs = images[batch_index::BATCH_COUNT], []
        for index, function in enumerate(functions):
            start_time = time.process_time()
            outputs.append(function(batch).reshape(BATCH_SIZE, -1))
            seconds[batch_index, index] = time.process_time() - start_time
        max_error = max(max_error, np.abs(outputs[0] - outputs[1]).max())
    extractor_ms, reference_ms = 1000 * np.median(seconds, axis=0) / BATCH_SIZE
    print(f"Network: {extractor_ms:.1f} ms per crop. OpenVINO: {reference_ms:.1f} ms. Error: {max_error:.1e}")


if __name__ == "__main__":
    main()
