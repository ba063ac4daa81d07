"""`edgecrack map`: from many surveys to one ranked list of a road network's sections.

map_surveys.py is the entry point, and pipeline.py runs these steps:

1. road_files.py, network.py  The centrelines of a GIS or OpenStreetMap file, joined into roads.
2. stored_surveys.py          Each survey's cracking and position, metre by metre.
3. lattice.py, matching.py    The path that a drive took through the network.
4. passes.py                  That path, cut at the ends of the roads' sections.
5. sections.py, change.py     The pass that counts for each section, its rank, and what changed.
6. outputs/                   The table, the GIS files and the report.

corrections.py reads what a person overrules, and results.py has the columns and the summary.
options.py checks the options, and demo.py is `demo --map`.
"""
