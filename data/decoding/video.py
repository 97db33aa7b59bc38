"""Decode videos sequentially through OpenCV, with one frame in memory."""

import os
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from reidfuse.data.utils.errors import InputError

_CODEC_ERROR_MESSAGE = (
    "the video is corrupt, or OpenCV cannot decode its codec (convert it to H.264 in an MP4 file)"
)


class VideoReader:
    """A context manager that decodes a video sequentially. Its `InputError` messages omit the path.

    Attributes
    ----------
    frame_size : (width, height)
        The size in pixels, after the video's rotation is applied.
    frame_rate : float or None
    estimated_frame_count : int
        The frame count in the header, which can be wrong or 0.
    decoded_frame_count : int
        The number of frames decoded so far.
    """

    def __init__(self, path: Path) -> None:
        os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # FFmpeg's log would duplicate `InputError`.
        import cv2  # Slow to import, and most runs read no video.

        try:
            with path.open("rb") as file:
                is_empty = not file.read(1)
        except OSError as error:
            raise InputError(f"it cannot be opened ({error.strerror})") from error
        if is_empty:
            raise InputError("it is empty")
        # FFmpeg would parse a relative name such as rtsp:1.mp4 as a URL.
        self._capture = cv2.VideoCapture(str(path.absolute()), cv2.CAP_FFMPEG)
        if not self._capture.isOpened():
            raise InputError(_CODEC_ERROR_MESSAGE)
        self._capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        get_property = self._capture.get
        self.frame_size = (
            int(get_property(cv2.CAP_PROP_FRAME_WIDTH)),
            int(get_property(cv2.CAP_PROP_FRAME_HEIGHT)),
        )
        self.frame_rate = max(get_property(cv2.CAP_PROP_FPS), 0) or None
        self.estimated_frame_count = max(int(get_property(cv2.CAP_PROP_FRAME_COUNT)), 0)
        self.decoded_frame_count = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._capture.release()

    def advance_frame(self) -> None:
        """Decode the next frame, without converting its pixels."""
        if not self._capture.grab():
            cause = (
                "the frame is past the end of the video, "
                f"which has {self.decoded_frame_count:,} readable frames"
            )
            raise InputError(cause if self.decoded_frame_count else _CODEC_ERROR_MESSAGE)
        self.decoded_frame_count += 1

    def read_frame(self, frame_number: int) -> NDArray[np.uint8]:
        """Return an RGB view of a frame. `frame_number` is 1-based, and at least `decoded_frame_count`."""
        if frame_number < 1:
            raise InputError(f"the frame number must be 1 or more, got {frame_number}")
        while self.decoded_frame_count < frame_number:  # Seeking is inexact in many formats.
            self.advance_frame()
        is_decoded, bgr_pixels = self._capture.retrieve()
        if not is_decoded:
            raise InputError(_CODEC_ERROR_MESSAGE)
        return np.asarray(bgr_pixels, np.uint8)[..., ::-1]
