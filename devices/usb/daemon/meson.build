# The tag `stick` installs what a board needs, and nothing else.
sluice_stick = executable('sluice-stick', 'functionfs.cpp', 'main.cpp', dependencies: devices_dep,
  install: true, install_tag: 'stick')
install_data('sluice-stick-gadget.sh', rename: 'sluice-stick-gadget', install_dir: get_option('bindir'),
  install_mode: 'rwxr-xr-x', install_tag: 'stick')
configure_file(input: 'sluice-stick.service.in', output: 'sluice-stick.service',
  configuration: {'BINDIR': get_option('prefix') / get_option('bindir')},
  install_dir: 'lib/systemd/system', install_tag: 'stick')
install_data('70-sluice-stick.rules', install_dir: 'lib/udev/rules.d')
