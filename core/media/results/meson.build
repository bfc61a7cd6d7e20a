core_sources += files('geometry.cpp', 'json.cpp', 'reading_order.cpp', 'stages.cpp', 'validation.cpp')
