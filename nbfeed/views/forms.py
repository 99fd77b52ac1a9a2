"""Options as the UI's fields hold them: as text, since a seed can be too large for JSON."""

from typing import Any

from nbfeed.findings.wording import quote


def to_field(value: Any) -> str | bool:
    return value if isinstance(value, bool) else "" if value is None else str(value)


def from_field(name: str, value: str | bool) -> Any:
    if isinstance(value, bool):
        return value
    digits = value.strip()
    if not digits and name in ("num_epochs", "seed", "shards"):
        return None
    most = 39 if name == "seed" else 9
    if not (digits.isdecimal() and len(digits) <= most):
        raise ValueError(
            f"{name} must be a whole number of at most {most} digits, but got {quote(value)}."
        )
    return int(digits)
