"""`edgecrack train` and `edgecrack import`. A training run goes through these steps:

1. `train` merges a recipe and the options into `settings`.
2. `runs` checks them with `preflight`, locks a model folder, and stores the `plan` in it.
3. `trainer` loads the data (`batches`) and starts the `loop`.
4. `loop` trains with `losses` and `optimizer`, and runs `validation` after each epoch.
5. `trainer` writes the best epoch's weights, the card, and the history with its plots.

`distributed` and `openmp` set up the hardware. Importing `train`, `import_checkpoint`,
`settings`, `plan` or `openmp` does not load torch.
"""
