"""Sample structure: ancestry, relatives, duplicates and the load of rare variants."""
