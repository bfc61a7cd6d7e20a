shared_module('gststandin', 'hardware_decoder.cpp', override_options: ['optimization=0'],
  dependencies: [gstreamer_dep, dependency('gstreamer-allocators-1.0', include_type: 'system'), dependency('dl')])
