"""The search for groups whose rate differs from everyone else's."""
