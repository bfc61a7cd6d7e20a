core_sources += files('record.cpp', 'sample.cpp')
core_private_deps += json_dep

core_sources += files('catalogue.cpp')
configure_file(input: text_literal, output: 'catalogue.json.inc',
  configuration: {'TEXT': import('fs').read('catalogue.json')})
