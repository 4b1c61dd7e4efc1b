"""How sure a rate or a score is. docs/uncertainty.md gives the method and its evidence."""
