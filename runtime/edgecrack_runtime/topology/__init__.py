"""Length, width and branching of the cracks in a mask. docs/topology.md defines the measures.

`measures.measure` calls the other modules in this order:

1. `canvas` crops the mask to its cracks, and casts rays to find their edges.
2. `cleaning` erases specks and fills pinholes.
3. `strips` thins the cracks to their centreline, and finds its distance from their edges.
4. `skeleton` traces the centreline's branches and prunes spurs.
5. `length` smooths the branches and extends them to the cracks' tips.

Most masks have few crack pixels, so the number of NumPy calls costs as much as their arithmetic.
`measure_batch` therefore stacks several masks on one canvas, and they share those calls.
"""

from edgecrack_runtime.topology.measures import Topology, measure, measure_batch
from edgecrack_runtime.topology.strips import centreline

__all__ = ["Topology", "centreline", "measure", "measure_batch"]
