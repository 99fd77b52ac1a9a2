"""The back end of the widget and the file viewer. Nothing here knows of Jupyter.

A module in `inputs` builds a `ViewModel` of the user's input. A `Session` holds that model and
passes each of the UI's requests to the tab that registered it. Replies are dataclasses of bounded
size. Values are formatted here, since JSON holds neither large integers nor NaN.
"""
