"""Making a fault small enough for a bug report.

`shrinking` is the search. Its cuts of one program are in `functions`, `bindings`, `statements` and
`dimensions`. `failing` makes them while a test fails, such as a `shell` command. `pairs` cuts two programs
alike: at values that match (`isolation`, `splitting`), in what their kernels share (`common`), and in size
(`cropping`). `folder` saves the result, with a `reproduction` for TVM.
"""

from relaxscript.debug.reduction.disagreement import Disagreement
from relaxscript.debug.reduction.failing import reduce_failing
from relaxscript.debug.reduction.folder import Folder
from relaxscript.debug.reduction.pairs import reduce_pair
from relaxscript.debug.reduction.shell import ShellTest

__all__ = ["Disagreement", "Folder", "ShellTest", "reduce_failing", "reduce_pair"]
