core_sources += files('record.cpp', 'record_order.cpp')
