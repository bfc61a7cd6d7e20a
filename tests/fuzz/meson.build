# scripts/fuzz builds these with Clang. They are defined for any compiler, so that they are linted.
fuzz_support = static_library('fuzz-support', 'exercise.cpp', dependencies: devices_dep, build_by_default: false)
foreach target : ['onnx', 'openvino', 'tflite', 'blob']
  executable(target + '-fuzz', target + '_fuzz.cpp', link_whole: fuzz_support, dependencies: devices_dep,
    link_args: '-fsanitize=fuzzer', build_by_default: false)
endforeach
# From its few sources, since instrumenting the libraries takes minutes.
executable('usb-fuzz', 'usb_fuzz.cpp', usb_protocol_source,
  '../../core/base/error.cpp', '../../core/base/half.cpp', '../../core/base/hash.cpp',
  '../../core/graph/tensor.cpp', '../../core/graph/type.cpp',
  include_directories: root_include, dependencies: [fmt_dep, dependency('libxxhash')],
  link_args: '-fsanitize=fuzzer', build_by_default: false)
