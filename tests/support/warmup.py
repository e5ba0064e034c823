"""Compiles the kernel through which tests write to a store with no ingest."""

from pipeline.native.jit import load
from pipeline.native.records import new
from pipeline.store.kernels.append import GroupWriter, Samples, write_samples

load(write_samples, new(GroupWriter), new(Samples))
