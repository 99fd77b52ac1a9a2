"""The Data tab: rows sorted and filtered, each column's distribution, and one whole value."""
