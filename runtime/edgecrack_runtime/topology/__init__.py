"""Length, width and branching of the cracks in a mask. docs/topology.md defines the measures."""

from edgecrack_runtime.topology.measures import Topology, measure
from edgecrack_runtime.topology.skeleton import centreline

__all__ = ["Topology", "centreline", "measure"]
