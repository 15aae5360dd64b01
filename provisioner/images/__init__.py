"""Node images: baking, caching, exporting and pruning them."""
