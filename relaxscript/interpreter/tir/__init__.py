"""Runs a T.prim_func on NumPy, as whole-array operations. docs/running-kernels.md gives the rules.

No source text is generated. For each set of sizes, a kernel is planned in these steps:

1. `kernel` and `arguments` find the concrete extents, and which arguments share memory.
2. `lowering` turns the body into flat `statements` over `terms`, each with its loops and guards. It is helped
   by `expressions`, `calls`, `declarations`, `buffers` and `threads`, and for hardware intrinsics by
   `matrices`, `warps` and `dot_products`.
3. `algebra` and `simplify` make the indices linear, `rerolling` restores unrolled loops, `fusion` inlines
   `let`s and scratch buffers, and `private_memory` gives each thread its own memory. `lifetimes` moves
   scratch into the loops that refill it.
4. `schedule` makes each loop an array axis or a serial loop, with `forwarding`, `dependence`, `argmax`,
   `scans`, `guarded_loops`, and for an online softmax `recurrences` and `substitution`.
5. `tiling`, `stores`, `evaluation`, `addresses`, `gathers`, `operations`, `arrays` and `half_products` make
   the closures that call NumPy. `tables` keeps what only page tables and the like decide.
6. `sanitizer` proves that there is no undefined value or race, or else plans passes over shadow memory with
   the same scheduler. Between calls, `interpreter/undefined.py` keeps each tensor's undefined elements.
"""

from relaxscript.interpreter.tir.kernel import Kernel

__all__ = ["Kernel"]
