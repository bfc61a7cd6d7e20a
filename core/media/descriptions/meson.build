core_sources += files('catalogue.cpp', 'description.cpp', 'families.cpp', 'hints.cpp', 'port_pattern.cpp')
configure_file(input: text_literal, output: 'catalogue.json.inc',
  configuration: {'TEXT': import('fs').read('catalogue.json')})
subdir('families')
subdir('labels')
subdir('metadata')
