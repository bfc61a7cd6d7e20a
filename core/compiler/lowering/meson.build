core_sources += files('alias.cpp', 'choose_layouts.cpp', 'emit.cpp', 'lowering.cpp')
