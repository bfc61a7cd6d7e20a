# Two copies of the same protobuf classes crash a process, and hosts load other ONNX readers.
s/^package onnx;/package sluice.onnx_schema;/

# Fields that older releases of the schema lack.
/ attribute_proto = 11;/d
/ string overload = /d
s/^message FunctionProto {/& repeated AttributeProto attribute_proto = 11; optional string overload = 13;/
s/^message NodeProto {/& optional string overload = 8;/
