test('stick',
  executable('stick-test', 'program_format_test.cpp', 'stick_test.cpp', dependencies: net_dep, kwargs: test_program),
  env: {'SLUICE_SOURCE_ROOT': meson.project_source_root()}, suite: ['quick', 'threaded'], timeout: 300)

if libusb_dep.found() and gstreamer_dep.found()
  test('emulated bus', find_program('/usr/bin/python3'), args: [files('emulated_bus.py'), sluice_cli, sluice_stick, plugin],
    suite: 'usb', timeout: 1800)
endif
