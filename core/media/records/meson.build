core_sources += files('csv.cpp', 'omissions.cpp', 'record.cpp', 'record_order.cpp')
