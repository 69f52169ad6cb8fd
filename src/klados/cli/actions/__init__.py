"""The implementation of the commands: each `run_*` reads the input, calls a public function and writes the outputs.

A module is named after its command. `describe` also has `indval` and `heatmap`, and `refitting` has `compare-k` and
`stability`. An `...Arguments` dictionary lists the options that pass unchanged to the public function.
"""
