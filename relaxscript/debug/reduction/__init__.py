"""Test-case reduction: shrinks a faulty program, or a pair that disagrees, for a bug report.

A cut is one kind of simplification, and `shrinking` applies cuts by delta debugging. `failing` reduces one
program while a test fails, with the cuts in `functions`, `bindings`, `statements` and `dimensions`. `pairs`
reduces two programs in step, with those in `isolation`, `splitting`, `shared_code` and `cropping`. `folder`
saves the result, and `reproduction` writes a script that runs it in TVM.
"""

from relaxscript.debug.reduction.disagreement import Disagreement
from relaxscript.debug.reduction.failing import reduce_failing
from relaxscript.debug.reduction.folder import Folder
from relaxscript.debug.reduction.pairs import reduce_pair
from relaxscript.debug.reduction.shell import ShellTest

__all__ = ["Disagreement", "Folder", "ShellTest", "reduce_failing", "reduce_pair"]
