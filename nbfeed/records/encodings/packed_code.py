"""The parse code for arrays that other programs have packed."""

from dataclasses import replace

from nbfeed.records.encodings import lists
from nbfeed.records.encodings.common import TF_DTYPES, ParseCode, one_value_code, tf_dtype
from nbfeed.records.encodings.png import decode_png
from nbfeed.records.encodings.raw import decode_raw
from nbfeed.schema.encodings import Packing
from nbfeed.schema.fields import Field

_INTEGERS = "tf.io.RaggedFeature(tf.int64)"


def packing_of(field: Field) -> Packing:
    assert isinstance(field.encoding, Packing)
    return field.encoding


def parse_code(field: Field) -> ParseCode:
    packing = packing_of(field)
    if packing.values == "list" and packing.levels < 2:
        return lists.parse_code(field)
    others = tuple((key, _INTEGERS) for key in packing.other_keys)
    if not packing.levels:
        return one_value_code(field, lambda cell: _array(field, cell))._replace(others=others)
    spec, value = "tf.io.RaggedFeature(tf.string)", f"example[{field.key!r}]"
    if packing.is_feature_list:
        value = f"sequences[{field.key!r}].values"
    if packing.values == "list":
        spec = f"tf.io.RaggedFeature({TF_DTYPES[lists.kind(field)]})"
        value = lists.cast(field, f"tf.reshape({value}, {[-1, *packing.shape]})")
    else:
        value = _stacked(field, value)
    if packing.levels == 2:
        value = f"tf.RaggedTensor.from_row_lengths({value}, example[{packing.lengths_key!r}])"
    return ParseCode(spec, value, others)


def _stacked(field: Field, values: str) -> str:
    packing = packing_of(field)
    step_type = replace(packing, levels=0).cell_type(field.dtype)
    step = _array(replace(field, type=step_type), "step")
    form, options = (
        ("RaggedTensorSpec", ", ragged_rank=0") if step_type.ragged else ("TensorSpec", "")
    )
    signature = f"tf.{form}({list(step_type.shape)}, {tf_dtype(step_type)}{options})"
    return f"tf.map_fn(lambda step: {step}, {values}, fn_output_signature={signature})"


def _array(field: Field, cell: str) -> str:
    """The expression for one value's array, which has the field's shape."""
    packing, shape = packing_of(field), list(field.shape)
    if packing.values == "png":
        return f"tf.ensure_shape({decode_png(field, cell)}, {shape})"
    if packing.values == "zlib":
        cell = f'tf.io.decode_compressed({cell}, "ZLIB")'
    flat = decode_raw(field, cell, packing.is_big_endian)
    if packing.shape_key is not None:
        return f"tf.ensure_shape(tf.reshape({flat}, example[{packing.shape_key!r}]), {shape})"
    # A sum is the one number of a key, whether that is parsed as a list or not.
    axes = [
        f"tf.reduce_sum(example[{axis!r}])"
        if isinstance(axis, str) and n is None
        else str(-1 if n is None else n)
        for axis, n in zip(packing.axes, shape, strict=True)
    ]
    return f"tf.reshape({flat}, [{', '.join(axes)}])"
