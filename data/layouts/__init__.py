"""Directory layouts, and their registry."""

from reidfuse.data.layouts.base import Label, Layout, NamedDataset
from reidfuse.data.layouts.camera_directories import CameraDirectories
from reidfuse.data.layouts.camera_tracks import CameraTracks
from reidfuse.data.layouts.file_names import FileNames
from reidfuse.data.layouts.person_directories import PersonDirectories
from reidfuse.data.layouts.public.caviar4reid import CAVIAR4REID
from reidfuse.data.layouts.public.cuhk01 import CUHK01
from reidfuse.data.layouts.public.grid import GRID
from reidfuse.data.layouts.public.ilids import ILIDS
from reidfuse.data.layouts.public.market1501 import Market1501
from reidfuse.data.layouts.public.mars import MARS
from reidfuse.data.layouts.public.msmt17 import MSMT17
from reidfuse.data.layouts.public.prid450s import PRID450S
from reidfuse.data.layouts.public.prid2011 import PRID2011, PRID2011MultiShot
from reidfuse.data.layouts.public.three_dpes import ThreeDPeS
from reidfuse.data.layouts.public.viper import VIPeR
from reidfuse.data.layouts.split_directories import SplitDirectories
from reidfuse.data.layouts.tracker_crops import TrackerCrops
from reidfuse.data.layouts.unlabelled import Unlabelled

# In detection order.
LAYOUTS: dict[str, type[Layout]] = {
    "viper": VIPeR,
    "cuhk01": CUHK01,
    "3dpes": ThreeDPeS,
    "ilids": ILIDS,
    "caviar4reid": CAVIAR4REID,
    "prid2011": PRID2011,
    "prid2011-multi-shot": PRID2011MultiShot,
    "prid450s": PRID450S,
    "market1501": Market1501,
    "mars": MARS,
    "msmt17": MSMT17,
    "grid": GRID,
    "train-query-gallery": SplitDirectories,
    "tracker-crops": TrackerCrops,
    "camera-folders": CameraDirectories,
    "person-folders": PersonDirectories,
    "file-names": FileNames,
    "camera-tracks": CameraTracks,
    "unlabelled": Unlabelled,
}

__all__ = ["LAYOUTS", "Label", "Layout", "NamedDataset"]
