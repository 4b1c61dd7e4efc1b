"""The hiring audit of New York City's Local Law 144, with the Uniform Guidelines' tests."""
