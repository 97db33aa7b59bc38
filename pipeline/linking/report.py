"""The report of a linking run: uncertain links, a timeline of each camera, and the crops of each identity."""

from base64 import b64encode
from dataclasses import dataclass
from functools import cache
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image

from reidfuse.data import Record, read_image
from reidfuse.data.utils.batching import sample_evenly
from reidfuse.pipeline.linking.links import Links
from reidfuse.pipeline.report.page import render_template

# These limits keep the page of a large site under about 15 MB.
MAX_SHOWN_TRACKS, MAX_IDENTITY_TRACKS, MAX_UNMATCHED_TRACKS, MAX_TIMELINE_BARS = 4000, 24, 200, 2000
UNCERTAIN_PROBABILITY = 0.8
THUMBNAIL_SIZE = 48, 112
GOLDEN_ANGLE = 137.508  # Consecutive identities get distant hues.


@dataclass(frozen=True)
class TimelineBar:
    """A track's span, in percent of its camera's frames, and a row in which it overlaps no other bar."""

    index: int
    left: float
    width: float
    row_index: int


def render_report(links: Links, title: str) -> str:
    """Return a self-contained HTML page. All labels are escaped."""
    indices_by_identity = links.group_by_identity()
    probabilities = [row.probability for row in links.rows]
    clusters = [
        sorted(indices, key=probabilities.__getitem__)
        for indices in indices_by_identity.values()
        if len(indices) > 1
    ]
    clusters.sort(key=lambda cluster: probabilities[cluster[0]])
    cumulative_counts = np.cumsum([min(len(cluster), MAX_IDENTITY_TRACKS) for cluster in clusters])
    included_clusters = clusters[: np.count_nonzero(cumulative_counts <= MAX_SHOWN_TRACKS)]
    unmatched_indices = sorted(
        (indices[0] for indices in indices_by_identity.values() if len(indices) == 1),
        key=probabilities.__getitem__,
    )
    max_crop_count = 2 if len(links) <= MAX_SHOWN_TRACKS // 4 else 1

    @cache
    def get_thumbnails(index: int) -> list[tuple[str, str]]:
        records = links.tracks[index].records
        records = records[1:-1] or records  # The first and last crops of a track are often truncated.
        return [
            (records[record_index].name, _encode_thumbnail(records[record_index]))
            for record_index in sample_evenly(len(records), max_crop_count)
        ]

    def get_color(identity: int) -> str:
        is_linked = len(indices_by_identity[identity]) > 1
        return f"hsl({identity * GOLDEN_ANGLE % 360:.0f} 65% 78%)" if is_linked else "#dde1e7"

    return render_template(
        Path(__file__).with_name("report.html"),
        title=title,
        subtitle=links.format_summary(),
        links=links,
        clusters=included_clusters,
        omitted_cluster_count=len(clusters) - len(included_clusters),
        unmatched_indices=unmatched_indices,
        timelines=build_timelines(links),
        get_thumbnails=get_thumbnails,
        get_color=get_color,
        max_identity_tracks=MAX_IDENTITY_TRACKS,
        max_unmatched_tracks=MAX_UNMATCHED_TRACKS,
        max_timeline_bars=MAX_TIMELINE_BARS,
        uncertain_probability=UNCERTAIN_PROBABILITY,
    )


def build_timelines(links: Links) -> dict[str, tuple[int, int, list[TimelineBar]]]:
    """Return the first frame, last frame and bars of each camera whose tracks have frame numbers."""
    spans_by_camera: dict[str, list[tuple[int, int, int]]] = {}
    for index, track in enumerate(links.tracks):
        if len(track.frames):
            span = int(track.frames[0]), int(track.frames[-1]), index
            spans_by_camera.setdefault(track.camera, []).append(span)
    timelines = {}
    for camera, spans in spans_by_camera.items():
        first_frame, last_frame = min(span[0] for span in spans), max(span[1] for span in spans)
        scale = 100 / (last_frame - first_frame + 1)
        end_frame_by_row: dict[int, int] = {}
        bars = []
        for start_frame, end_frame, index in sorted(spans):
            row_index = next(
                (row_index for row_index, row_end in end_frame_by_row.items() if row_end < start_frame),
                len(end_frame_by_row),
            )
            end_frame_by_row[row_index] = end_frame
            left, width = (start_frame - first_frame) * scale, (end_frame - start_frame + 1) * scale
            bars.append(TimelineBar(index, left, width, row_index))
        timelines[camera] = first_frame, last_frame, bars
    return timelines


def _encode_thumbnail(record: Record) -> str:
    buffer = BytesIO()
    Image.fromarray(read_image(record)).resize(THUMBNAIL_SIZE).save(buffer, "JPEG", quality=80)
    return b64encode(buffer.getvalue()).decode()
