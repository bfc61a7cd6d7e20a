# The build folder gets the whole package, so that it can be imported from there.
foreach name : ['__init__.py', '__main__.py', '_arrays.py', '_binding.py', '_native.pyi', 'decoders.py', 'errors.py',
    'frames.py', 'models.py', 'objects.py', 'pipelines.py', 'py.typed', 'results.py', 'tracking.py']
  import('fs').copyfile(name, install: wheel, install_dir: package_directory, install_tag: 'wheel')
endforeach

module = binding + {'link_args': beside_itself, 'install': wheel, 'subdir': 'sluice', 'install_tag': 'wheel'}
if gstreamer_dep.found()
  python.extension_module('_native', pipeline_module, link_with: [bindings_lib, sluice_lib], kwargs: module)
endif

# For a machine that lacks GStreamer, where the whole library cannot be loaded.
core_only_lib = sluice_lib
if gstreamer_dep.found()
  core_only_lib = shared_library('sluice-without-gstreamer', link_whole: library_core,
    dependencies: library_core_deps, kwargs: library_linking + {'install': wheel} + in_wheel)
endif
python.extension_module('_native_core', core_module, link_with: [bindings_lib, core_only_lib], kwargs: module)
