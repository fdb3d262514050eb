"""ECKT's knowledge vectors. Importing this needs none of the extra's libraries."""

from pktjax.features.knowledge import kind_of
from pktjax.knowledge.vectors import KnowledgeVectors, is_installed, knowledge_vectors, save_vectors

__all__ = ["KnowledgeVectors", "is_installed", "kind_of", "knowledge_vectors", "save_vectors"]
