"""Requests from the UI in, replies out. Nothing here knows of Jupyter.

A `Subject` is what is being looked at: data, a feed, a file or an input function. A `Session`
answers the UI's requests about one. Each other module makes one kind of reply, as frozen
dataclasses that labextension/src/protocol.ts mirrors. Values are formatted here, since JSON
holds neither large integers nor NaN, and every reply has a bounded size.
"""
