core_sources += files('device_list.cpp', 'failover.cpp')
