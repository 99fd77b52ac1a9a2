"""The Data tab: sorted and filtered rows, each column's distribution, and one cell in full."""
