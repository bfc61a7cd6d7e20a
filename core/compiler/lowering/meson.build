core_sources += files('alias.cpp', 'choose_layouts.cpp', 'emit.cpp', 'form_bands.cpp', 'lowering.cpp')
