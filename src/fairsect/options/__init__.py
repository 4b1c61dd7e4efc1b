"""The options, declared once for the Python functions, the command line and policy files.

- `declarations` lists the options that several analyses share.
- `mechanism` provides `option` and `Options`, with which options are declared and read.
- `kinds` defines the kinds of value that an option can take, and `validation` checks each kind.
- `signatures` builds a public function's signature, and the command line that repeats a call.

`fairsect --help` must start quickly, so `declarations`, `mechanism` and `kinds` must not import
NumPy or pydantic.
"""
