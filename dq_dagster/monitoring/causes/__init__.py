"""Turning findings into questions for `explaining`, in a run and for `dq why`."""
