core_sources += files('geometry.cpp', 'json.cpp', 'stages.cpp', 'validation.cpp')
