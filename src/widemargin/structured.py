"""Structures for ``StructuredSVM``: sequences, parse trees, label sets, and the protocol for your own."""

from widemargin._learning.structures.chain import Chain
from widemargin._learning.structures.label_sets import MultiLabel
from widemargin._learning.structures.protocol import Structure
from widemargin._learning.structures.tree import ARC_TEMPLATES, DependencyTree

__all__ = ["ARC_TEMPLATES", "Chain", "DependencyTree", "MultiLabel", "Structure"]
