core_sources += files('graph.cpp', 'interpret.cpp', 'op.cpp', 'op_list.cpp', 'tensor.cpp', 'type.cpp')
subdir('ops')
