"""Batches from columns. The input functions, the preview and the export all go through `Feed`."""
