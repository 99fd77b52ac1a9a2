"""The faults of a feed's images that its output cannot show, since `decode_images` came between."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile

import numpy as np

from nbfeed.checks.image_hits import Case, ImageHits, image_finding, together
from nbfeed.checks.images import ImageHeaders
from nbfeed.feed.steps.batch import Batch
from nbfeed.feed.steps.decode import UndecodableError
from nbfeed.feed.steps.step import Step
from nbfeed.findings import Finding
from nbfeed.findings.catalogue import with_traits
from nbfeed.findings.text import Text
from nbfeed.findings.wording import counted, quote


class DecodedImages:
    """Decoding evens out formats, sizes and channels. A rotation or a misstated size stays."""

    def __init__(self, steps: tuple[Step, ...]) -> None:
        unmapped = takewhile(lambda step: step.keeps_rows, steps)
        self._keys = {key for step in unmapped for key in step.decoded_keys}
        self._images = ImageHeaders()
        self._bad: dict[str, ImageHits] = {}

    def update(self, batch: Batch) -> None:
        if self._keys:
            self._images.update(batch.source, self._keys)

    def explains(self, error: Exception) -> bool:
        """Whether the error names bad images of the source. If so, they are recorded."""
        if not (isinstance(error, UndecodableError) and error.cases):
            return False
        cases = [Case(*case) for case in error.cases]
        hits = self._bad.setdefault(error.findings[0].keys[0], ImageHits())
        hits.add(np.array([case.row for case in cases]), cases.__getitem__)
        return True

    def findings(self) -> Iterator[Finding]:
        for key, hits in self._bad.items():
            bad = together([hits])
            rows = counted(bad.count, "row")
            message = Text(f"decode_images raises on {quote(key)} in {rows}: ", bad.listing())
            advice = "replace them, or leave their rows out with on_error='skip'"
            error = replace(
                image_finding("bad-image", [key], bad, message, advice), severity="error"
            )
            yield with_traits(error, blames_steps=False)  # the images are the source's
        yield from self._images.lasting_findings()
