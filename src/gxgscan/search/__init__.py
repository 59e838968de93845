"""The exhaustive search: what to combine, how to cut it into blocks, and how to merge and judge them."""
