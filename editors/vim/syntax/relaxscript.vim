" Apache TVM's Relax script, with the TIR kernels in it.
if exists("b:current_syntax")
  finish
endif

" Where two items start at one place, the later one wins.
syntax keyword relaxKeyword and as assert break continue elif else for from if import in
syntax keyword relaxKeyword lambda not or pass return while with
syntax keyword relaxKeyword class def nextgroup=relaxDefinition skipwhite
syntax keyword relaxConstant True False None
syntax keyword relaxType TypeVar
syntax match relaxDefinition /\k\+/ contained
syntax match relaxNumber /\v%(<\d[0-9_]*\.?[0-9_]*|\.\d[0-9_]*)%([eE][-+]?\d+)?/
syntax match relaxNumber /\v<0[xXoObB]\w+/
syntax match relaxDecorator /\v^\s*\zs\@[[:alnum:]_.]+/

syntax match relaxOp /\v\.@1<!<R%(\.\w+)+/
syntax match relaxTir /\v\.@1<!<T%(\.\w+)+/
syntax match relaxKeyword /\v\.@1<!<%(R\.%(dataflow|output|func_attr)>|I%(\.\w+)+)/
syntax match relaxType /\v\.@1<!<%(R\.%(Tensor|Shape|Tuple|Callable|Any|Object|Prim)|T\.Buffer|I\.StringType)>/

syntax region relaxString start=/\v%(<[rRuU])?\z(["'])/ skip=/\\\_./ end=/\z1\|$/
syntax region relaxString start=/\v%(<[rRuU])?\z("""|''')/ skip=/\\\_./ end=/\z1/

let s:dtype = '%(bool|handle|u?int\d+|b?float\d+%(_e\dm\d[a-z0-9]*)?)%(x%(vscalex)?\d+)?'
execute 'syntax match relaxDtype /\v\.@1<!<T\.' . s:dtype . '>/'
execute 'syntax match relaxDtype /\v(["''])' . s:dtype . '\1/'

syntax match relaxComment /#.*/ contains=@Spell

" A definition is never inside a string, so drawing can start from the nearest one.
syntax sync match relaxSync grouphere NONE /^\s*@\a\+\./
syntax sync maxlines=200

highlight default link relaxComment Comment
highlight default link relaxConstant Constant
highlight default link relaxDecorator Statement
highlight default link relaxDefinition Title
highlight default link relaxDtype Constant
highlight default link relaxKeyword Statement
highlight default link relaxNumber Number
highlight default link relaxOp Function
highlight default link relaxString String
highlight default link relaxTir PreProc
highlight default link relaxType Type

let b:current_syntax = "relaxscript"
