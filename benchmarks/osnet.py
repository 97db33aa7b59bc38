"""The peer of the `jobs` section: OSNet under ONNX Runtime on one thread, with FAISS and SciPy.

    python benchmarks/osnet.py extract NETWORK.onnx OUT.npy PATHS.json
    python benchmarks/osnet.py index NETWORK.onnx OUT.faiss PATHS.json
    python benchmarks/osnet.py query NETWORK.onnx INDEX.faiss PROBE
    python benchmarks/osnet.py link NETWORK.onnx OUT.csv SITE

Each command imports only the libraries that it needs, and runs the network on one crop at a time.
"""

import json
import os
import sys
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np

PIXEL_MEANS = 255 * np.float32([0.485, 0.456, 0.406])[:, None, None]
PIXEL_SCALES = 1 / (255 * np.float32([0.229, 0.224, 0.225]))[:, None, None]
MIN_WEIGHT = 1e-15
MAX_TRACK_IMAGES, MAX_LINK_DISTANCE = 16, 0.3


def write_flushed_network(source_path, output_path):
    """Copy an ONNX file with negligible weights set to 0. Subnormals are very slow on Intel CPUs."""
    import onnx

    model = onnx.load(source_path)
    for tensor in model.graph.initializer:
        if (weights := onnx.numpy_helper.to_array(tensor)).dtype == np.float32:
            flushed_weights = np.where(np.abs(weights) < MIN_WEIGHT, 0, weights)
            tensor.CopyFrom(onnx.numpy_helper.from_array(flushed_weights, tensor.name))
    onnx.save(model, output_path)
    return output_path


def load_network(path):
    """Return a function from a list of RGB images to their unit vectors."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # It must be set before the import.
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    (network_input,) = session.get_inputs()
    batch_size, _, height, width = network_input.shape
    if isinstance(batch_size, int):  # Padding one crop to a full batch would overstate the network's time.
        raise ValueError(f"The network has the fixed batch size {batch_size}. Export it with a dynamic one.")

    def embed_images(images):
        inputs = np.array([cv2.split(cv2.resize(image, (width, height))) for image in images], np.float32)
        inputs -= PIXEL_MEANS
        inputs *= PIXEL_SCALES
        (vectors,) = session.run(None, {network_input.name: inputs})
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    return embed_images


def embed_files(embed_images, paths):
    return np.concatenate([embed_images([cv2.imread(path, cv2.IMREAD_COLOR_RGB)]) for path in paths])


def read_paths(job_path):
    return json.loads(Path(job_path).read_bytes())["paths"]


def extract_embeddings(embed_images, output_path, job_path):
    np.save(output_path, embed_files(embed_images, read_paths(job_path)))


def write_index(embed_images, output_path, job_path):
    import faiss

    vectors = embed_files(embed_images, read_paths(job_path))
    index = faiss.IndexFlatIP(vectors.shape[1])
    index.add(vectors)
    faiss.write_index(index, output_path)


def query_index(embed_images, index_path, probe_path):
    import faiss

    print(faiss.read_index(index_path).search(embed_files(embed_images, [probe_path]), 10))


def link_tracks(embed_images, output_path, site_directory):
    """Cluster the mean vectors of the tracks of each NAME.mp4 and NAME.txt, by average linkage."""
    from scipy.cluster.hierarchy import fclusterdata

    vectors = defaultdict(list)
    for video_path in sorted(Path(site_directory).glob("*.mp4")):
        rows, boxes_by_frame = (
            np.loadtxt(video_path.with_suffix(".txt"), int, delimiter=","),
            defaultdict(list),
        )
        for track in np.unique(rows[:, 1]):
            track_rows = rows[rows[:, 1] == track]
            sample_count = min(len(track_rows), MAX_TRACK_IMAGES)
            for frame, *box in track_rows[np.arange(sample_count) * len(track_rows) // sample_count, :6]:
                boxes_by_frame[frame].append(box)
        video = cv2.VideoCapture(video_path)
        for frame in range(1, max(boxes_by_frame) + 1):
            pixels = video.read()[1]
            for track, left, top, width, height in boxes_by_frame[frame]:
                crop = pixels[top - 1 : top - 1 + height, left - 1 : left - 1 + width]
                vectors[video_path.stem, track].extend(embed_images([cv2.cvtColor(crop, cv2.COLOR_BGR2RGB)]))
    mean_vectors = [np.mean(track_vectors, axis=0) for track_vectors in vectors.values()]
    identities = fclusterdata(mean_vectors, MAX_LINK_DISTANCE, "distance", "cosine", method="average")
    np.savetxt(output_path, np.column_stack([list(vectors), identities]), "%s", delimiter=",")


if __name__ == "__main__":
    commands = {
        "extract": extract_embeddings,
        "index": write_index,
        "query": query_index,
        "link": link_tracks,
    }
    cv2.setNumThreads(1)
    commands[sys.argv[1]](load_network(sys.argv[2]), *sys.argv[3:])
