if gstreamer_dep.found()
  executable('machine-bench', 'machine_bench.cpp', dependencies: [devices_dep, opencv_dep], build_by_default: false)
endif
executable('stick-link', 'stick_link.cpp', dependencies: devices_dep, build_by_default: false)
executable('call-bench', 'call_bench.cpp', dependencies: sluice_dep, build_by_default: false)
