"""Calling an input function as one host of a cluster would."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from nbfeed.estimator.params import with_entries
from nbfeed.findings.arguments import whole_number
from nbfeed.findings.wording import counted, quote


@dataclass(frozen=True)
class Context:
    """What `params["context"]` tells an input function about its place in the cluster.

    Attributes
    ----------
    num_hosts : int
        The hosts in all.
    current_host : int
        This host's number, from 0.
    num_replicas : int
        The replicas on all the hosts together.
    """

    num_hosts: int
    current_host: int
    num_replicas: int

    def current_input_fn_deployment(self) -> tuple[str, int, int, int]:
        """The device's name, this call's index, the number of calls, and the replicas it feeds."""
        device = f"/job:worker/task:{self.current_host}/device:CPU:0"
        return device, self.current_host, self.num_hosts, self.num_replicas // self.num_hosts


@dataclass(frozen=True)
class Cluster:
    """A simulated cluster, and the arguments that each host passes to an input function."""

    params: Any
    batch_size: int | None
    num_hosts: int
    replicas_per_host: int
    mode: str

    @classmethod
    def of(
        cls, params: Any, batch_size: Any, num_hosts: Any, replicas_per_host: Any, mode: str
    ) -> "Cluster":
        cluster = cls(
            params,
            None if batch_size is None else whole_number("batch_size", batch_size, 1),
            whole_number("num_hosts", num_hosts, 1),
            whole_number("replicas_per_host", replicas_per_host, 1),
            mode,
        )
        cluster.arguments(0)  # refuses an uneven split, and params of another kind
        return cluster

    def share(self, per_replica: bool = False) -> int | None:
        """The batch size of one host, or of one replica."""
        parts = self.num_hosts * (self.replicas_per_host if per_replica else 1)
        if self.batch_size is not None and self.batch_size % parts:
            raise ValueError(
                f"batch_size={self.batch_size:,} cannot be split evenly over "
                f"{counted(parts, 'replica' if per_replica else 'host')}. Use a multiple of "
                f"{parts}."
            )
        return None if self.batch_size is None else self.batch_size // parts

    def arguments(self, host: int, per_replica: bool = False) -> dict[str, Any]:
        size = self.share(per_replica)
        context = Context(self.num_hosts, host, self.num_hosts * self.replicas_per_host)
        entries = ({} if size is None else {"batch_size": size}) | {"context": context}
        return {"params": with_entries(self.params, entries), "mode": self.mode}


def call_by_name(function: Callable[..., Any], offered: Mapping[str, Any]) -> Any:
    """Call `function` with those of the offered arguments that it names."""
    positional, keywords = [], {}
    for name, parameter in inspect.signature(function).parameters.items():
        if name in offered and parameter.kind is parameter.POSITIONAL_ONLY:
            positional.append(offered[name])
        elif name in offered and parameter.kind not in (
            parameter.VAR_POSITIONAL,
            parameter.VAR_KEYWORD,
        ):
            keywords[name] = offered[name]
    return function(*positional, **keywords)


def require_function(name: str, value: Any) -> None:
    if not callable(value):
        raise TypeError(f"{name} must be a function, but got {quote(value)}. Pass it uncalled.")


def call_input_fn(
    input_fn: Callable[..., Any],
    params: Any = None,
    *,
    batch_size: int | None = None,
    num_hosts: int = 1,
    replicas_per_host: int = 1,
    host: int = 0,
    mode: str = "train",
) -> Any:
    """Call an input function as one host of a cluster would. The function must do its own sharding.

    Parameters
    ----------
    input_fn : callable
        It is passed `params` and `mode` if it names them.
    params : dict or HParams, optional
        The function receives a copy, with `batch_size` set to this host's share and `context`
        added.
    batch_size : int, optional
        The global batch size, which must divide evenly over the hosts.
    num_hosts : int
        The hosts in the simulated cluster.
    replicas_per_host : int
        The replicas that each host feeds.
    host : int
        Which host this is, from 0.
    mode : str
        Such as "train" or "eval".

    Returns
    -------
    object
        Whatever `input_fn` returns.

    Examples
    --------
    >>> nbfeed.call_input_fn(lambda params: params["batch_size"], batch_size=64, num_hosts=4)
    16
    """
    require_function("input_fn", input_fn)
    cluster = Cluster.of(params, batch_size, num_hosts, replicas_per_host, mode)
    if whole_number("host", host, 0) >= cluster.num_hosts:
        raise ValueError(f"host must be below num_hosts={num_hosts}, but got {host}.")
    return call_by_name(input_fn, cluster.arguments(int(host)))
