"""The builtins of TVM's virtual machine, `vm.builtin.*`.

For the paged cache, `page_table` says where each token lies, `paged_cache` keeps the sequences and prepares
a step's tables, and `attention` calls the module's kernels with them. Sequences share pages by reference
count, so one paged call sees a whole sequence, where TVM's tree of blocks needs two.
"""
