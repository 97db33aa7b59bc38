from .decoding.batch import ProgressCallback
from .decoding.images import ImageLike, hash_image, read_image
from .demo.people import draw_people, write_demo
from .demo.site import write_demo_site
from .layouts import LAYOUTS
from .protocol.folds import Fold, make_folds
from .protocol.train_test import MIN_TRAINING_PERSONS, select_training_rows
from .reading import read_dataset, read_images
from .records import Dataset, MotSequence, Record, Timeline
from .sources.mot_file import rewrite_mot_files
from .tracks import find_concurrent_tracks
from .utils.errors import InputError
from .utils.paths import expand_user_path
from .utils.text import read_text

__all__ = [
    "LAYOUTS",
    "MIN_TRAINING_PERSONS",
    "Dataset",
    "Fold",
    "ImageLike",
    "InputError",
    "MotSequence",
    "ProgressCallback",
    "Record",
    "Timeline",
    "draw_people",
    "expand_user_path",
    "find_concurrent_tracks",
    "hash_image",
    "make_folds",
    "read_dataset",
    "read_image",
    "read_images",
    "read_text",
    "rewrite_mot_files",
    "select_training_rows",
    "write_demo",
    "write_demo_site",
]
