"""One module for each kind of input. Each builds a `ViewModel` from the input and its `Edits`."""
