core_sources += files('catalogue.cpp', 'download.cpp', 'pinned_file.cpp', 'pull.cpp', 'resolve.cpp', 'sources.cpp')
core_private_deps += [dependency('libcurl', version: '>=7.87'), dependency('libcrypto')]
configure_file(input: text_literal, output: 'catalogue.json.inc',
  configuration: {'TEXT': import('fs').read('catalogue.json')})
