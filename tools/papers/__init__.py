"""The experiments behind docs/papers.md.

`studies` lists the runs and the papers' own figures. The command `experiments` trains and scores
each run into `records/`, from which `tables` writes the tables in the docs. `cldice_speed` and
`features` are separate commands.
"""
