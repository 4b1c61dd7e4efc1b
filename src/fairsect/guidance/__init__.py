"""What the scores say together: ranks and their agreement, patterns, and advice."""
