core_sources += files('zone_config.cpp', 'zone_sides.cpp', 'zones.cpp')
