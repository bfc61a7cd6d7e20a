core_sources += custom_target(input: 'schema.fbs', output: 'schema_generated.h',
  command: [find_program('flatc'), '--cpp', '--scoped-enums', '-o', '@OUTDIR@', '@INPUT@'])
core_sources += custom_target(input: 'metadata.fbs', output: 'metadata_generated.h',
  command: [find_program('flatc'), '--cpp', '--scoped-enums', '-o', '@OUTDIR@', '@INPUT@'])
core_private_deps += dependency('flatbuffers')

core_sources += files('call.cpp', 'channels.cpp', 'constants.cpp', 'importer.cpp', 'model.cpp', 'subgraph.cpp',
  'support.cpp')
core_sources += files('indexing.cpp', 'math.cpp', 'network.cpp', 'resampling.cpp', 'slicing.cpp', 'tensors.cpp')
core_sources += files('control.cpp', 'detection.cpp', 'flex_options.cpp', 'mediapipe.cpp', 'metadata.cpp',
  'signal.cpp', 'variables.cpp')
