"""Segmentation masks: images whose pixels are class numbers."""
