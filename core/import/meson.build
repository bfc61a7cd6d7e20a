core_sources += files('control.cpp', 'geometry.cpp', 'known.cpp', 'shapes.cpp', 'source.cpp')
subdir('onnx')
