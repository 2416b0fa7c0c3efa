autocmd BufNewFile,BufRead *.rx set filetype=relaxscript
