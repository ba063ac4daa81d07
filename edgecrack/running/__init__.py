"""The parts of `edgecrack run`."""
