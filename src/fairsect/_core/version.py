"""The version of the package, in a module of its own so that any layer can import it."""

VERSION = "0.3.0"
