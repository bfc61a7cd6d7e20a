subdir('exporters')
subdir('library')

# `sluice models`: the only part of Sluice that uses the network.
models_dep = declare_dependency(sources: files('cli/models.cpp'),
  dependencies: [core_dep, json_dep, dependency('libcurl', version: '>=7.85'), dependency('libcrypto')])

subdir('run')
subdir('cli')
subdir('deploy')
subdir('examples')
subdir('manual')
