"""A writer's descriptor bound to a table's schema, and the decoding of its rows."""
import functools
import re
from collections.abc import Callable
from typing import Any

from google.protobuf import (descriptor_pb2, descriptor_pool, duration_pb2, message_factory,
                             timestamp_pb2, wrappers_pb2)
from google.protobuf.message import DecodeError

from .. import protos, schema, values
from ..errors import Refusal, Unsupported
from ..protos import Message
from ..schema import Field, Schema
from ..store import Row
from ..values import Convert

CHANGE_TYPE, CHANGE_NUMBER = "_CHANGE_TYPE", "_CHANGE_SEQUENCE_NUMBER"
PROTO_TYPES = {number: name.removeprefix("TYPE_").lower()
               for name, number in descriptor_pb2.FieldDescriptorProto.Type.items()}
WHOLE = ("int32", "int64", "uint32")
DECIMAL = ("bytes", "string", *WHOLE, "uint64", "float", "double")
ACCEPTED = {
    "BOOL": ("bool", *WHOLE, "uint64"),
    "INT64": (*WHOLE, "enum"),
    "FLOAT64": ("double", "float"),
    "NUMERIC": DECIMAL,
    "BIGNUMERIC": DECIMAL,
    "STRING": ("string", "enum"),
    "BYTES": ("bytes", "string"),
    "DATE": ("int32", "int64", "string"),
    "TIMESTAMP": (*WHOLE, "Timestamp"),
    "TIME": ("int64", "string"),
    "DATETIME": ("int64", "string"),
    "JSON": ("string",),
    "GEOGRAPHY": ("string",),
    "INTERVAL": ("string", "Duration"),
    "RANGE": ("message",),
    "STRUCT": ("message",),
}
WRAPPABLE = ("BOOL", "INT64", "FLOAT64", "STRING", "BYTES", "NUMERIC", "BIGNUMERIC")
WELL_KNOWN = re.compile(r"google[._]protobuf[._](\w+Value|Timestamp|Duration)$")


@functools.lru_cache(maxsize=4096)
def message_class(descriptor: bytes) -> Any:
    """Compile a serialized DescriptorProto, which must be self-contained."""
    pool: Any = descriptor_pool.DescriptorPool()
    file = descriptor_pb2.FileDescriptorProto(name="row.proto", syntax="proto2")
    for module in (duration_pb2, timestamp_pb2, wrappers_pb2):
        pool.AddSerializedFile(module.DESCRIPTOR.serialized_pb)
        file.dependency.append(module.DESCRIPTOR.name)
    root = file.message_type.add()
    root.MergeFromString(descriptor)
    try:
        pool.Add(file)
        factory: Any = message_factory.MessageFactory(pool)
        return factory.GetPrototype(pool.FindMessageTypeByName(root.name))
    except (TypeError, KeyError) as error:
        raise Refusal(f"Invalid proto schema: {' '.join(str(error).split())}") from None


def _column_name(source: Any) -> str:
    if not source.has_options:
        return str(source.name)
    options = protos.storage("google.protobuf.FieldOptions").FromString(
        source.GetOptions().SerializeToString())
    extension = protos.storage_pool().pool.FindExtensionByName(
        protos.STORAGE_PACKAGE + ".column_name")
    return str(options.Extensions[extension] or source.name)


def _fold(name: str) -> bytes:
    """Only ASCII case is known to be ignored."""
    return name.encode().lower()


def _utf8(value: str | bytes) -> str:
    if isinstance(value, bytes):    # how protobuf hands over a bad proto2 string
        raise ValueError("not valid UTF-8")
    if "\0" in value:
        raise ValueError("contains U+0000")
    return value


def _binary_decimal(kind: str) -> Convert:
    check, longest = values.in_range(kind), 16 if kind == "NUMERIC" else 32

    def convert(data: bytes) -> int:
        if not 0 < len(data) <= longest:
            raise ValueError(f"{kind} takes 1 to {longest} bytes")
        return check(int.from_bytes(data, "little", signed=True))
    return convert


def _packed(unpack: Convert) -> Convert:
    def convert(value: int) -> int:
        unpack(value)
        return value
    return convert


def _scalar(kind: str, given: str, source: Any) -> Convert | None:
    """None where the value is stored as it comes."""
    if given == "string":
        if kind == "BYTES":
            return lambda value: value if isinstance(value, bytes) else value.encode()
        return _chain(_utf8, None if kind == "STRING" else values.PARSERS[kind])
    if given == "Timestamp":
        return lambda t: values.in_range(kind)(t.seconds * 10**6 + t.nanos // 1000)
    if given == "Duration":
        return lambda d: (0, 0, d.seconds * 10**6 + int(d.nanos / 1000))
    if kind in schema.SCALES:
        if given == "bytes":
            return _binary_decimal(kind)
        return lambda value: values.parse_decimal(kind, repr(value))
    if kind == "STRING":
        return lambda number: str(source.enum_type.values_by_number[number].name)
    if kind in ("DATE", "TIMESTAMP"):
        return values.in_range(kind)
    if kind in ("TIME", "DATETIME"):
        return _packed(values.unpack_time if kind == "TIME" else values.unpack_datetime)
    return bool if kind == "BOOL" and given != "bool" else None


def _ordered(bounds: Row) -> Row:
    if None not in bounds and bounds[0] >= bounds[1]:
        raise ValueError("a range must start before it ends")
    return bounds


def _chain(first: Convert | None, second: Convert | None) -> Convert | None:
    if first is None or second is None:
        return first or second
    inner, outer = first, second
    return lambda value: outer(inner(value))


def _converter(field: Field, source: Any) -> Convert | None:
    given = PROTO_TYPES[source.type]
    known = WELL_KNOWN.search(source.message_type.full_name) if given == "message" else None
    if known and field.kind in WRAPPABLE and "value" in source.message_type.fields_by_name:
        inner = _converter(field, source.message_type.fields_by_name["value"])
        return _chain(lambda wrapper: wrapper.value, inner)
    given = known[1] if known else given
    if given not in ACCEPTED[field.kind]:
        raise Refusal(f"The proto field mismatched with BigQuery field at {source.full_name}, "
                      f"the proto field type {given}, BigQuery field type {field.kind}")
    if given == "message":
        children = tuple(child.but(slot=i) for i, child in enumerate(field.fields))
        read = Binding(source.message_type, children, len(children)).read
        return _chain(lambda message: tuple(read(message)),
                      _ordered if field.kind == "RANGE" else None)
    return _chain(_scalar(field.kind, given, source), values.parameter_check(field))


def _each(convert: Convert | None) -> Convert:
    if convert is None:
        return tuple
    each = convert
    return lambda items: tuple(map(each, items))


class Binding:
    """Reads messages of one type into lists indexed by slot."""

    def __init__(self, descriptor: Any, fields: Schema, width: int) -> None:
        self.width = width
        self.required = [field for field in fields if field.mode == "REQUIRED"]
        self.readers: dict[Any, tuple[int, Convert | None]] = {}
        self.fields: dict[str, Field] = {}
        columns = {_fold(field.name): field for field in fields}
        extra = []
        for source in descriptor.fields:
            name = _column_name(source)
            field = columns.get(_fold(name))
            if field is None:
                extra.append(name)
            else:
                self._bind(source, field)
        if extra:
            raise Refusal("Input schema has more fields than BigQuery schema, extra fields: "
                          f"'{','.join(extra)}'", "SCHEMA_MISMATCH_EXTRA_FIELDS")

    def _bind(self, source: Any, field: Field) -> None:
        if field.name in self.fields:
            raise Refusal(f"Invalid proto schema: two fields feed the column {field.name}")
        if field.repeated != (source.label == source.LABEL_REPEATED):
            raise Refusal(f"The proto field mismatched with BigQuery field at {source.full_name}: "
                          "one is repeated and the other is not")
        if source.has_default_value and source.default_value:
            raise Unsupported("default values in a proto descriptor")
        convert = _converter(field, source)
        self.fields[field.name] = field
        self.readers[source] = (field.slot, _each(convert) if field.repeated else convert)

    def cells(self, message: Message) -> list[Any]:
        row: list[Any] = [None] * self.width
        readers = self.readers
        for source, value in message.ListFields():
            slot, convert = readers[source]
            try:
                row[slot] = value if convert is None else convert(value)
            except (ValueError, OverflowError) as error:
                raise ValueError(f"Field {_column_name(source)}: {error}") from None
        if len(message.UnknownFields()):
            raise ValueError("The row has a field, or a wire type, that its descriptor lacks")
        return row

    def read(self, message: Message) -> list[Any]:
        row = self.cells(message)
        require(row, self.required)
        return row


def require(row: list[Any], fields: list[Field]) -> None:
    for field in fields:
        if row[field.slot] is None:
            raise ValueError(f"Field {field.name}: a value is required")


def row_reader(descriptor: bytes, fields: Schema, width: int) -> Callable[[bytes], list[Any]]:
    """The reader's lists have two more cells than width: the CDC pseudo-columns."""
    pseudo = (Field(CHANGE_TYPE, "STRING", slot=width),
              Field(CHANGE_NUMBER, "STRING", slot=width + 1))
    kind = message_class(descriptor)
    binding = Binding(kind.DESCRIPTOR, fields + pseudo, width + 2)

    def read(data: bytes) -> list[Any]:
        try:
            message = kind.FromString(data)
        except DecodeError:
            raise ValueError("The row is not a valid protocol buffer") from None
        if not message.IsInitialized():
            raise ValueError("The row lacks a required proto field")
        return binding.cells(message)
    return read
