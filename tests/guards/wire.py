"""The wire contract as a set of lines, each a fact that clients may rely on. It grows when no line is lost."""

import subprocess
import tempfile
from pathlib import Path

from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorSet


def enum_facts(scope, enums):
    for enum in enums:
        yield from (f"enum {scope}.{enum.name} {value.name} = {value.number}" for value in enum.value)


def message_facts(scope, messages):
    for message in messages:
        name = f"{scope}.{message.name}"
        yield f"message {name}"
        for field in message.field:
            kind = field.type_name or FieldDescriptorProto.Type.Name(field.type).removeprefix("TYPE_").lower()
            if field.label == field.LABEL_REPEATED:
                kind = f"repeated {kind}"
            if field.HasField("oneof_index"):
                kind += f" in {message.oneof_decl[field.oneof_index].name}"
            yield f"field {name} {field.number} {field.name} (JSON {field.json_name}): {kind}"
        yield from enum_facts(name, message.enum_type)
        yield from message_facts(name, message.nested_type)


def describe(folder):
    with tempfile.NamedTemporaryFile() as output:
        subprocess.run(["protoc", f"-I{folder}", f"-o{output.name}", *sorted(folder.rglob("*.proto"))], check=True)
        files = FileDescriptorSet.FromString(Path(output.name).read_bytes()).file
    lines = []
    for file in files:
        facts = [f"syntax {file.syntax}", *enum_facts(file.package, file.enum_type)]
        facts += message_facts(file.package, file.message_type)
        for service in file.service:
            for call in service.method:
                request = "stream " * call.client_streaming + call.input_type
                response = "stream " * call.server_streaming + call.output_type
                facts.append(f"rpc {file.package}.{service.name}/{call.name} ({request}) returns ({response})")
        lines += [f"{file.name}: {fact}\n" for fact in facts]
    return "".join(lines)


def breaks(baseline, current):
    """What was lost, or "" when all is still there."""
    kept = set(current.splitlines())
    return "\n".join(f"changed or removed: {line}" for line in baseline.splitlines() if line not in kept)
