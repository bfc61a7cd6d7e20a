onnx_schema = '/usr/include/onnx/onnx.proto'
assert(import('fs').is_file(onnx_schema), 'the ONNX schema is missing: install libonnx-dev')

private_schema = custom_target(input: [files('schema.sed'), onnx_schema], output: 'sluice_onnx.proto',
  command: [find_program('sed'), '-f', '@INPUT0@', '@INPUT1@'], capture: true)
core_sources += custom_target(input: private_schema, output: ['sluice_onnx.pb.cc', 'sluice_onnx.pb.h'],
  command: [find_program('protoc'), '--proto_path=@OUTDIR@', '--cpp_out=lite:@OUTDIR@', '@INPUT@'])
core_private_deps += dependency('protobuf-lite')

core_sources += files('call.cpp', 'control.cpp', 'dynamic.cpp', 'importer.cpp', 'math.cpp', 'network.cpp', 'order.cpp', 'parse.cpp',
  'tensors.cpp')
core_sources += files('indexing.cpp', 'norms.cpp', 'quantised.cpp', 'resampling.cpp', 'signal.cpp', 'transformer.cpp')
core_sources += files('parameters.cpp')
