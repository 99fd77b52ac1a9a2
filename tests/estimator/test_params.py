import copy
import functools
import pickle

import pytest

from nbfeed import HParams, call_input_fn, check_input_fn


def test_hparams_are_read_as_attributes():
    params = HParams(rate=0.1, layers=[8, 4])
    assert (params.rate, "rate" in params, "size" in params) == (0.1, True, False)
    assert (params.get("size", 3), params.values()) == (3, {"rate": 0.1, "layers": [8, 4]})
    params.del_hparam("rate")
    params.del_hparam("unknown")
    assert not hasattr(params, "rate")
    assert pickle.loads(pickle.dumps(params)) == copy.deepcopy(params) == HParams(layers=[8, 4])


@pytest.mark.parametrize("name", ["rate", "values", "get"])
def test_a_name_that_is_taken_cannot_be_added(name):
    with pytest.raises(ValueError, match="is taken"):
        HParams(rate=None).add_hparam(name, 1)


@pytest.mark.parametrize(
    ("first", "later"),
    [
        (1, 1.5),
        (1, True),
        (True, 1),
        (0.5, "1"),
        ("a", 1),
        (1, [1]),
        ([1], 1),
        ([1], [0.5]),
        (0.5, True),
    ],
)
def test_the_first_value_fixes_the_type(first, later):
    with pytest.raises(ValueError, match="'a'"):
        HParams(a=first).set_hparam("a", later)


def test_an_int_may_become_a_float_but_an_unknown_name_may_not_be_set():
    params = HParams(a=0.5, b=[0.5])
    params.set_hparam("a", 2)
    params.set_hparam("b", [1, 2])
    assert repr(params) == "HParams(a=2.0, b=[1.0, 2.0])"
    with pytest.raises(KeyError):
        params.set_hparam("c", 1)


@pytest.mark.parametrize("kind", [dict, HParams])
@pytest.mark.parametrize(
    "present", [{}, {"batch_size": 999, "context": "old"}, {"batch_size": "auto"}]
)
def test_entries_are_replaced_under_their_own_names_in_a_copy(kind, present):
    given, seen = kind(layers=[1], **present), []

    def note(params):
        entries = params.values() if kind is HParams else params
        entries["layers"].append(2)
        assert type(params) is kind
        assert set(entries) == {"layers", "batch_size", "context"}
        seen.append((entries["batch_size"], entries["context"].current_host))
        return [[0] * entries["batch_size"]]

    call_input_fn(note, given, batch_size=32, num_hosts=4, host=3)
    assert check_input_fn(note, given, batch_size=32, replicas_per_host=2, model_fn=note).ok
    assert seen == [(8, 3), (32, 0), (16, 0)]
    assert given == kind(layers=[1], **present)


def test_the_context_tells_the_host_s_place():
    params = call_input_fn(lambda params: params, num_hosts=2, replicas_per_host=4, host=1)
    context = params.pop("context")
    assert (params, context.num_hosts, context.num_replicas) == ({}, 2, 8)
    assert context.current_input_fn_deployment()[1:] == (1, 2, 4)


def test_a_function_gets_only_what_it_names():
    assert call_input_fn(lambda: 1, batch_size=2) == 1
    assert call_input_fn(lambda mode, /, **rest: (mode, rest), mode="eval") == ("eval", {})
    assert call_input_fn(functools.partial(lambda path, *, mode: path + mode, "to-")) == "to-train"


@pytest.mark.parametrize(
    ("options", "says"),
    [({"batch_size": 10, "num_hosts": 4}, "evenly over 4 hosts"), ({"host": 1}, "below num_hosts")],
)
def test_an_impossible_cluster_is_refused(options, says):
    with pytest.raises(ValueError, match=says):
        call_input_fn(lambda: 1, **options)
