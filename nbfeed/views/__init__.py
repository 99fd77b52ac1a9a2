"""Requests from the UI in, replies out. Nothing here knows of Jupyter.

A `Subject` is what is being looked at, `Controls` are the feed's options, and a `Session` answers
the UI's requests about the two. Each module in `tabs` makes one kind of reply, as frozen
dataclasses that labextension/src/protocol.ts mirrors. Values are formatted here, since JSON holds
neither large integers nor NaN, and every reply has a bounded size.
"""
