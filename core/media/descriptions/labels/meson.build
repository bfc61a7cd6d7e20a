core_sources += files('label_map.cpp', 'label_numbers.cpp', 'label_source.cpp', 'labels.cpp', 'literal.cpp',
  'yaml.cpp')
core_private_deps += dependency('yaml-cpp')
