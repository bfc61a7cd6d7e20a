# scripts/fuzz builds these with Clang. They are defined for any compiler, so that they are linted.
fuzz_support = static_library('fuzz-support', 'exercise.cpp', dependencies: devices_dep, build_by_default: false)
foreach target : ['onnx', 'openvino', 'blob']
  executable(target + '-fuzz', target + '_fuzz.cpp', link_whole: fuzz_support, dependencies: devices_dep,
    link_args: '-fsanitize=fuzzer', build_by_default: false)
endforeach
