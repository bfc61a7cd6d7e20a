gstreamer_dep = dependency('gstreamer-video-1.0', version: '>=1.22', required: get_option('gstreamer'),
  include_type: 'system')
if not gstreamer_dep.found()
  subdir_done()
endif

# Debian ships opencv4.pc only in libopencv-dev, which installs every module; two are enough here.
opencv_headers = dependency('opencv4', required: false).partial_dependency(compile_args: true, includes: true)
if not opencv_headers.found()
  opencv_headers = declare_dependency(compile_args: ['-isystem', '/usr/include/opencv4'])
endif
opencv_dep = declare_dependency(
  dependencies: [opencv_headers, cpp.find_library('opencv_imgproc'), cpp.find_library('opencv_core')])

subdir('meta')
subdir('base')
subdir('publish/brokers')

element_sources = []
element_deps = [element_base_dep, login_dep, brokers_dep, devices_dep, opencv_dep]
foreach part : ['source', 'inference', 'analytics', 'overlay', 'publish']
  subdir(part)
endforeach
subdir('plugin')
