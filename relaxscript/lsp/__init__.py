"""The language server. `server` speaks the protocol; each other module is one kind of answer."""
