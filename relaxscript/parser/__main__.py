"""Rewrites the shipped LALR tables from grammar/relax.lark."""

from relaxscript.parser.syntax import tables

if __name__ == "__main__":
    tables.TABLES.write_text(tables.generate(), "utf-8")
