core_sources += files('description.cpp', 'families.cpp', 'hints.cpp', 'port_pattern.cpp', 'state_table.cpp')
subdir('families')
subdir('labels')
subdir('metadata')
