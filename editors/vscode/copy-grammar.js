// A package can only hold files below this folder, and the grammar's home is above it.
const { cpSync } = require("node:fs");

cpSync("../../grammar/relax.tmLanguage.json", "syntaxes/relax.tmLanguage.json");
