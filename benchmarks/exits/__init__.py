"""Whether `dq diff` and `dq run` end cleanly, run after run, on a busy machine."""
