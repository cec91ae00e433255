"""The values that pass between packages. Nothing here reads, writes or makes a sentence."""
