"""Length, width and branching of the cracks in a mask. docs/topology.md defines the measures.

`measures.measure` calls the other modules in this order:

1. `canvas` crops the mask to its cracks, and casts rays to find their edges.
2. `cleaning` erases specks and fills pinholes.
3. `skeleton` thins the cracks, traces their branches and prunes spurs.
4. `length` smooths the branches and extends them to the cracks' tips.
"""

from edgecrack_runtime.topology.measures import Topology, measure
from edgecrack_runtime.topology.skeleton import centreline

__all__ = ["Topology", "centreline", "measure"]
