"""Estimating which images and tracks show the same person, without labels."""

from reidfuse.metrics.association.clustering import cluster_graph
from reidfuse.metrics.association.discriminant import HeldOutDiscriminant
from reidfuse.metrics.association.neighbors import NeighborGraph, build_neighbor_graph

__all__ = ["HeldOutDiscriminant", "NeighborGraph", "build_neighbor_graph", "cluster_graph"]
