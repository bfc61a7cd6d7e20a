core_sources += files('cancel.cpp', 'cores.cpp', 'error.cpp', 'file.cpp', 'half.cpp', 'hash.cpp', 'reserve.cpp', 'text.cpp',
  'zip.cpp')
core_private_deps += [dependency('libxxhash'), dependency('libzip')]
