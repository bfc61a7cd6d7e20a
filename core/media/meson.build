core_sources += files('record.cpp', 'sample.cpp')
core_private_deps += json_dep
