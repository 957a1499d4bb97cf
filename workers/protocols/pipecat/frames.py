"""The parts of Pipecat's `frames.proto` that a caller needs. The library skips the rest as unknown."""

from typing import Any

from google.protobuf.descriptor_pb2 import FieldDescriptorProto as Field
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message_factory import GetMessageClass


def _frame_class() -> Any:
    # Built here, since generated code is tied to one release of the compiler.
    file = FileDescriptorProto(name="frames.proto", syntax="proto3")
    audio = file.message_type.add(name="Audio")
    audio.field.add(name="audio", number=3, type=Field.TYPE_BYTES)
    audio.field.add(name="sample_rate", number=4, type=Field.TYPE_UINT32)
    audio.field.add(name="num_channels", number=5, type=Field.TYPE_UINT32)
    file.message_type.add(name="Message").field.add(name="data", number=1, type=Field.TYPE_STRING)
    file.message_type.add(name="Interruption")
    frame = file.message_type.add(name="Frame")
    frame.oneof_decl.add(name="kind")
    for number, name in ((2, "audio"), (4, "message"), (5, "interruption")):
        frame.field.add(name=name, number=number, type_name=name.title(), oneof_index=0)
    pool = DescriptorPool()
    pool.Add(file)
    return GetMessageClass(pool.FindMessageTypeByName("Frame"))


Frame = _frame_class()
