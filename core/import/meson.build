core_sources += files('control.cpp', 'einsum.cpp', 'formulas.cpp', 'geometry.cpp', 'known.cpp', 'shapes.cpp', 'source.cpp')
subdir('onnx')
subdir('openvino')
