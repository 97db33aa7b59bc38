from .comparison.compare import compare
from .comparison.results import Comparison
from .evaluation.evaluate import evaluate
from .evaluation.results import Evaluation
from .gallery.entries import Entry
from .gallery.gallery import Gallery
from .linking.link import link_tracks
from .linking.links import Link, Links
from .matching.gallery_index import Match
from .matching.matcher import Matcher
from .presets.loader import Feature, Group, Preset, load_preset
from .registry import register
from .runtime.cache import FeatureCache
from .runtime.workspace import Workspace

__all__ = [
    "Comparison",
    "Entry",
    "Evaluation",
    "Feature",
    "FeatureCache",
    "Gallery",
    "Group",
    "Link",
    "Links",
    "Match",
    "Matcher",
    "Preset",
    "Workspace",
    "compare",
    "evaluate",
    "link_tracks",
    "load_preset",
    "register",
]
