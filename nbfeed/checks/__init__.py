"""From columns to findings. Each family of checks is a pure function in a file of its own."""

from nbfeed.checks.run import check_table, errors_of, stops_batching, type_errors

__all__ = ["check_table", "errors_of", "stops_batching", "type_errors"]
