"""The Pygments lexer. It draws the same distinctions as the TextMate grammar and the Vim syntax."""

import re

from pygments.lexer import RegexLexer, bygroups, words
from pygments.token import Comment, Keyword, Name, Number, Operator, Punctuation, String, Text, Whitespace

_DTYPE = r"(?:bool|handle|u?int[0-9]+|b?float[0-9]+(?:_e[0-9]m[0-9][a-z0-9]*)?)(?:x(?:vscalex)?[0-9]+)?"
_KEYWORDS = """
    and as assert break class continue def elif else for from if import in lambda not or pass return
    while with
"""


class RelaxScriptLexer(RegexLexer):  # type: ignore[misc]
    """Apache TVM's Relax script, with the TIR kernels in it."""

    name = "Relax script"
    aliases = ["relaxscript"]
    filenames = ["*.rx"]
    mimetypes = ["text/x-relaxscript"]
    # Rexx also claims `*.rx`. Pygments picks by priority if it has only a name, else by `analyse_text`.
    priority = 1

    tokens = {
        "root": [
            (r"^([ \t]*)(@[\w.]+)", bygroups(Whitespace, Name.Decorator)),
            (r"\n|[^\S\n]+", Whitespace),
            (r"#.*", Comment.Single),
            (rf"T\.{_DTYPE}\b|([\"']){_DTYPE}\1", Keyword.Type),
            (r"""[rRuU]?("{3}|'{3})(?:[^"'\\]++|\\[\s\S]?|(?!\1).)*+\1?""", String),
            (r"""[rRuU]?(["'])(?:[^"'\\\n]++|\\[\s\S]?|(?!\1).)*+\1?""", String),
            (r"(def)([ \t]+)(\w+)", bygroups(Keyword, Whitespace, Name.Function)),
            (r"(class)([ \t]+)(\w+)", bygroups(Keyword, Whitespace, Name.Namespace)),
            (
                r"(?:R\.(?:Tensor|Shape|Tuple|Callable|Any|Object|Prim)|T\.Buffer|I\.StringType|TypeVar)\b",
                Name.Class,
            ),
            (r"R\.(?:dataflow|output|func_attr)\b|I(?:\.\w+)+", Keyword),
            (r"R(?:\.\w+)+", Name.Builtin),
            (r"T(?:\.\w+)+", Name.Constant),
            (words(_KEYWORDS.split(), suffix=r"\b"), Keyword),
            (r"(?:True|False|None)\b", Keyword.Constant),
            (r"0[xXoObB]\w+|(?:[0-9][0-9_]*\.?[0-9_]*|\.[0-9][0-9_]*)(?:[eE][-+]?[0-9]+)?", Number),
            (r"\w[\w.\u0300-\u036f]*", Name),
            (r"[-+*/%@&|^~<>=!]+", Operator),
            (r"[][(){},:.]", Punctuation),
            (r"\\", Text),
        ]
    }

    @staticmethod
    def analyse_text(text: str) -> float:
        if re.search(r"@[\w.]*\b(?:R\.function|prim_func|ir_module)\b", text):
            return 1.0
        return 0.1 if re.search(r"\b[RT]\.[\w.]+\(", text) else 0.0
