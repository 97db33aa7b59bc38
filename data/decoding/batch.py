"""Decode many records in one pass: each video sequentially, and each frame once for all its boxes."""

import os
import threading
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import replace
from functools import partial
from itertools import batched
from pathlib import Path

from reidfuse.data.crop_store import CropStore, DecodedCrop, hash_pixels
from reidfuse.data.decoding.images import Frame, crop_frame
from reidfuse.data.decoding.pixels import decode_file
from reidfuse.data.decoding.video import VideoReader
from reidfuse.data.records import Record
from reidfuse.data.utils.errors import InputError

ProgressCallback = Callable[[int, int], object]
"""Receives the number of frames and image files decoded so far, and their total."""

_FILES_PER_TASK = 128
_PROGRESS_INTERVAL_SECONDS = 0.2


def decode_records(
    records: Sequence[Record], n_jobs: int | None, progress: ProgressCallback | None, hash_files: bool
) -> tuple[list[Record], dict[Record, str]]:
    """Return the readable records with `decoded_crop` set, and the error cause of each unreadable record.

    A whole image file gets `decoded_crop` only if `hash_files` is True: its digest only detects duplicates.
    """
    decoder = _Decoder(records, hash_files)
    # Pillow's warnings about corrupt files would duplicate the returned error causes.
    with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(n_jobs or os.cpu_count()) as pool:
        try:
            pending_futures = {pool.submit(decoder.decode_video, path) for path in decoder.records_by_video}
            path_batches = batched(decoder.records_by_image, _FILES_PER_TASK, strict=False)
            pending_futures |= {
                pool.submit(decoder.decode_image_files, path_batch) for path_batch in path_batches
            }
            while pending_futures:
                finished_futures, pending_futures = wait(
                    pending_futures, _PROGRESS_INTERVAL_SECONDS, FIRST_EXCEPTION
                )
                for future in finished_futures:
                    future.result()
                if progress is not None:
                    progress(sum(decoder.decoded_frame_counts.values()), decoder.total_frame_count)
        finally:
            decoder.stop_event.set()  # Otherwise an interrupt would wait for the end of a video.
    error_causes = {
        record: decoder.error_causes[record] for record in records if record in decoder.error_causes
    }
    readable_records = [
        replace(record, decoded_crop=decoder.decoded_crops[record])
        if record in decoder.decoded_crops
        else record
        for record in records
        if record not in error_causes
    ]
    return readable_records, error_causes


class _Decoder:
    """The state that the decoding threads share. Each thread writes only the keys of its own files."""

    def __init__(self, records: Sequence[Record], hash_files: bool) -> None:
        self.hash_files = hash_files
        self.records_by_video: dict[Path, dict[int, list[Record]]] = {}
        self.records_by_image: dict[Path, list[Record]] = {}
        for record in records:
            if record.video_frame is None:
                self.records_by_image.setdefault(record.path, []).append(record)
            else:
                self.records_by_video.setdefault(record.path, {}).setdefault(record.video_frame, []).append(
                    record
                )
        self.decoded_frame_counts = dict.fromkeys([*self.records_by_video, *self.records_by_image], 0)
        self.total_frame_count = len(self.records_by_image) + sum(map(max, self.records_by_video.values()))
        self.crop_store = None if all(record.is_whole_file for record in records) else CropStore()
        self.decoded_crops: dict[Record, DecodedCrop] = {}
        self.error_causes: dict[Record, str] = {}
        self.stop_event = threading.Event()

    def decode_image_files(self, paths: Sequence[Path]) -> None:
        for path in paths:
            if self.stop_event.is_set():
                return
            self._decode_frame(partial(decode_file, path), self.records_by_image[path])
            self.decoded_frame_counts[path] = 1

    def decode_video(self, path: Path) -> None:
        records_by_frame = self.records_by_video[path]
        try:
            with VideoReader(path) as video:
                for frame_number in range(1, max(records_by_frame) + 1):
                    if self.stop_event.is_set():
                        return
                    video.advance_frame()
                    if frame_number in records_by_frame:
                        self._decode_frame(
                            partial(video.read_frame, frame_number), records_by_frame.pop(frame_number)
                        )
                    self.decoded_frame_counts[path] = frame_number
        except InputError as cause:
            self.error_causes.update(
                {record: str(cause) for records in records_by_frame.values() for record in records}
            )
            self.decoded_frame_counts[path] = max(records_by_frame)

    def _decode_frame(self, read_frame: Callable[[], Frame], records: list[Record]) -> None:
        try:
            frame = read_frame()
        except InputError as cause:
            self.error_causes.update(dict.fromkeys(records, str(cause)))
            return
        for record in records:
            if record.is_whole_file and not self.hash_files:
                continue
            try:
                pixels = crop_frame(frame, record.box)
            except InputError as cause:
                self.error_causes[record] = str(cause)
                continue
            crop_store = None if record.is_whole_file else self.crop_store
            offset = crop_store.append(pixels) if crop_store else 0
            self.decoded_crops[record] = DecodedCrop(
                record.source, hash_pixels(pixels), pixels.shape, crop_store, offset
            )
