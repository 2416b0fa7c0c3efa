"""Builds kernels: checks each statement, deduces what blocks read and write, and adds the root block."""

from relaxscript.builder.tir.buffers import load, new_buffer, region
from relaxscript.builder.tir.intrinsics import intrinsic
from relaxscript.builder.tir.kernel import KernelBuilder

__all__ = ["KernelBuilder", "intrinsic", "load", "new_buffer", "region"]
