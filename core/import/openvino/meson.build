core_private_deps += dependency('pugixml')
core_sources += files('attributes.cpp', 'control.cpp', 'detection.cpp', 'importer.cpp', 'math.cpp', 'network.cpp',
  'parse.cpp', 'quantised.cpp', 'signal.cpp', 'tensors.cpp')
