core_sources += custom_target(input: 'schema.fbs', output: 'schema_generated.h',
  command: [find_program('flatc'), '--cpp', '--scoped-enums', '-o', '@OUTDIR@', '@INPUT@'])
core_sources += custom_target(input: 'metadata.fbs', output: 'metadata_generated.h',
  command: [find_program('flatc'), '--cpp', '--scoped-enums', '-o', '@OUTDIR@', '@INPUT@'])
core_private_deps += dependency('flatbuffers')

core_sources += files('call.cpp', 'channels.cpp', 'constants.cpp', 'flex_options.cpp', 'importer.cpp', 'metadata.cpp',
  'model.cpp', 'quantised.cpp', 'subgraph.cpp', 'support.cpp', 'variables.cpp')
core_sources += files('control.cpp', 'detection.cpp', 'indexing.cpp', 'math.cpp', 'mediapipe.cpp', 'network.cpp',
  'recurrent.cpp', 'resampling.cpp', 'signal.cpp', 'slicing.cpp', 'suppression.cpp', 'tensors.cpp')
