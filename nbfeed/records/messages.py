"""The protobuf classes, built in a private pool so that TensorFlow's own can load beside them."""

from functools import partial
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_Field = descriptor_pb2.FieldDescriptorProto
_POOL = descriptor_pool.DescriptorPool()


def _add_field(
    package: str, message: Any, number: int, name: str, field_type: Any, repeated: bool = False
) -> Any:
    """Add a field to `message`. A `field_type` that is a string names a message in `package`."""
    label = _Field.LABEL_REPEATED if repeated else _Field.LABEL_OPTIONAL
    field = message.field.add(name=name, number=number, label=label)
    if isinstance(field_type, str):
        field.type, field.type_name = _Field.TYPE_MESSAGE, f".{package}.{field_type}"
    else:
        field.type = field_type
    return field


def _describe(package: str, *, plain: bool) -> None:
    """Add example.proto and feature.proto to the pool.

    The plain variant has the same wire format, but leaves nothing to protobuf's backend: maps
    are ordered lists of entries, an empty key is written, and floats are their bit patterns.
    """
    file = descriptor_pb2.FileDescriptorProto(
        name=f"{package}.proto", package=package, syntax="proto2" if plain else "proto3"
    )

    add = partial(_add_field, package)

    def add_map(owner: str, name: str, entry_name: str, value: str) -> None:
        message = file.message_type.add(name=owner)
        entry = message.nested_type.add(name=entry_name)
        entry.options.map_entry = not plain
        add(entry, 1, "key", _Field.TYPE_BYTES if plain else _Field.TYPE_STRING)
        add(entry, 2, "value", value)
        add(message, 1, name, f"{owner}.{entry_name}", repeated=True)

    feature = file.message_type.add(name="Feature")
    feature.oneof_decl.add(name="kind")
    lists = {
        "Bytes": _Field.TYPE_BYTES,
        "Float": _Field.TYPE_FIXED32 if plain else _Field.TYPE_FLOAT,
        "Int64": _Field.TYPE_INT64,
    }
    for number, (name, field_type) in enumerate(lists.items(), 1):
        values = add(
            file.message_type.add(name=f"{name}List"), 1, "value", field_type, repeated=True
        )
        if name != "Bytes":
            values.options.packed = True
        add(feature, number, f"{name.lower()}_list", f"{name}List").oneof_index = 0
    add_map("Features", "feature", "FeatureEntry", "Feature")
    add(file.message_type.add(name="FeatureList"), 1, "feature", "Feature", repeated=True)
    add_map("FeatureLists", "feature_list", "FeatureListEntry", "FeatureList")
    add(file.message_type.add(name="Example"), 1, "features", "Features")
    sequence = file.message_type.add(name="SequenceExample")
    add(sequence, 1, "context", "Features")
    add(sequence, 2, "feature_lists", "FeatureLists")
    _POOL.AddSerializedFile(file.SerializeToString())


def _describe_tensor() -> None:
    """The fields of tensor.proto that hold what NumPy can. Floats are their bit patterns."""
    file = descriptor_pb2.FileDescriptorProto(name="tensor.proto", package="nbfeed.tensor")
    optional, repeated = False, True
    messages: dict[str, list[tuple[int, str, Any, Any]]] = {
        "Axis": [(1, "size", optional, _Field.TYPE_INT64)],
        "Shape": [(2, "dim", repeated, "Axis"), (3, "unknown_rank", optional, _Field.TYPE_BOOL)],
        "Tensor": [
            (1, "dtype", optional, _Field.TYPE_INT32),
            (2, "shape", optional, "Shape"),
            (4, "content", optional, _Field.TYPE_BYTES),
            (5, "float_val", repeated, _Field.TYPE_FIXED32),
            (6, "double_val", repeated, _Field.TYPE_FIXED64),
            (7, "int_val", repeated, _Field.TYPE_INT32),
            (8, "string_val", repeated, _Field.TYPE_BYTES),
            (9, "scomplex_val", repeated, _Field.TYPE_FIXED32),
            (10, "int64_val", repeated, _Field.TYPE_INT64),
            (11, "bool_val", repeated, _Field.TYPE_BOOL),
            (12, "dcomplex_val", repeated, _Field.TYPE_FIXED64),
            (13, "half_val", repeated, _Field.TYPE_INT32),
            (16, "uint32_val", repeated, _Field.TYPE_UINT32),
            (17, "uint64_val", repeated, _Field.TYPE_UINT64),
        ],
    }
    for owner, fields in messages.items():
        message = file.message_type.add(name=owner)
        for number, name, is_repeated, field_type in fields:
            _add_field(file.package, message, number, name, field_type, is_repeated)
    _POOL.AddSerializedFile(file.SerializeToString())


def _message_class(name: str) -> Any:
    built = message_factory.GetMessageClass(_POOL.FindMessageTypeByName(name))
    built.__module__ = __name__  # where pickle looks for it
    return built


_describe("tensorflow", plain=False)
_describe("nbfeed.plain", plain=True)
_describe_tensor()

Example = _message_class("tensorflow.Example")
Example.__doc__ = """`tf.train.Example`, without TensorFlow. `create_example` makes one.

It is a protobuf message with the same bytes, but not of TensorFlow's class. To convert it, use
`tf.train.Example.FromString(example.SerializeToString())`.

Parameters
----------
features : Features, optional
    Its `feature` maps each key to a `bytes_list`, a `float_list` or an `int64_list`.
"""
SequenceExample = _message_class("tensorflow.SequenceExample")
PlainExample = _message_class("nbfeed.plain.Example")
PlainSequenceExample = _message_class("nbfeed.plain.SequenceExample")
PlainTensor = _message_class("nbfeed.tensor.Tensor")
