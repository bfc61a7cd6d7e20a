process_dep = []
if not gstreamer_dep.found()
  subdir_done()
endif

process_lib = static_library('sluice-process', 'chain.cpp', 'classes.cpp', 'console.cpp', 'encoding.cpp', 'inputs.cpp',
  'output_folder.cpp', 'pictures.cpp', 'plot.cpp', 'process.cpp', 'report.cpp', 'streams.cpp', 'tally.cpp', 'writers.cpp',
  'evaluation/coco_dataset.cpp', 'evaluation/dataset.cpp', 'evaluation/evaluate.cpp', 'evaluation/precision.cpp',
  'evaluation/yolo_dataset.cpp',
  cpp_pch: standard_headers, include_directories: library_include, override_options: ['optimization=1'],
  dependencies: [host_dep, element_deps, json_dep, dependency('yaml-cpp')])
process_dep = declare_dependency(link_with: process_lib, dependencies: [host_dep, element_deps])
