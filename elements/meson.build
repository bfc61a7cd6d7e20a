gstreamer_dep = dependency('gstreamer-video-1.0', version: '>=1.22', required: get_option('gstreamer'),
  include_type: 'system')

# Reading pictures and drawing on them take no GStreamer, so a build that cannot find it may still have them.
pictures = get_option('gstreamer')
if gstreamer_dep.found()
  pictures = true
endif
pixbuf_dep = dependency('gdk-pixbuf-2.0', required: pictures, include_type: 'system')
pango_dep = dependency('pangocairo', required: pictures, include_type: 'system')
opencv_libraries = [cpp.find_library('opencv_imgproc', required: pictures), cpp.find_library('opencv_core', required: pictures)]
has_pictures = pixbuf_dep.found() and pango_dep.found() and opencv_libraries[0].found()
if has_pictures
  # Debian ships opencv4.pc only in libopencv-dev, which installs every module; two are enough here.
  opencv_headers = dependency('opencv4', required: false).partial_dependency(compile_args: true, includes: true)
  if not opencv_headers.found()
    opencv_headers = declare_dependency(compile_args: ['-isystem', '/usr/include/opencv4'])
  endif
  opencv_dep = declare_dependency(dependencies: [opencv_headers, opencv_libraries])
  subdir('pictures')
  subdir('drawing')
endif
if not gstreamer_dep.found()
  subdir_done()
endif

subdir('meta')
subdir('base')
subdir('publish/brokers')

element_sources = []
element_deps = [element_base_dep, login_dep, brokers_dep, devices_dep, drawing_dep, pictures_dep]
foreach part : ['source', 'inference', 'analytics', 'overlay', 'publish']
  subdir(part)
endforeach
subdir('plugin')
