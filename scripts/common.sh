# shellcheck shell=bash disable=SC2034
# Shared by the scripts in this folder, which source it.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=$(realpath -m "${SLUICE_BUILD_DIR:-$root/build}")
venv=$root/.venv

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# Installs those of the named Debian packages that are missing.
install_packages() {
  local package missing=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  echo "Installing Debian packages: ${missing[*]}"
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -q --no-install-recommends "${missing[@]}"
}

# What a build with -Dgstreamer=disabled and -Dauto_features=disabled needs.
install_core_packages() {
  install_packages g++ meson ninja-build pkgconf ca-certificates \
    libfmt-dev nlohmann-json3-dev libtomlplusplus-dev libcli11-dev libxxhash-dev libtbb-dev libhwy-dev \
    libflatbuffers-dev flatbuffers-compiler libkissfft-dev libzip-dev \
    libprotobuf-dev protobuf-compiler libonnx-dev libpugixml-dev libyaml-cpp-dev libcurl4-openssl-dev libssl-dev
}

# For reading pictures and drawing on them.
install_picture_packages() {
  install_packages libgdk-pixbuf-2.0-dev webp-pixbuf-loader libopencv-core-dev libopencv-imgproc-dev \
    libpango1.0-dev fonts-noto-core fonts-wqy-microhei fonts-noto-color-emoji
}

install_product_packages() {
  install_core_packages
  install_picture_packages
  install_packages \
    gobject-introspection libgirepository1.0-dev python3-dev pybind11-dev \
    ocl-icd-opencl-dev opencl-clhpp-headers libusb-1.0-0-dev \
    libmosquitto-dev librdkafka-dev libsqlite3-dev \
    libsoup-3.0-dev libsystemd-dev prometheus-cpp-dev \
    libgstreamer1.0-dev libgstreamer-plugins-base1.0-dev libgstrtspserver-1.0-dev tzdata \
    gstreamer1.0-tools gstreamer1.0-plugins-base gstreamer1.0-plugins-good gstreamer1.0-plugins-bad \
    gstreamer1.0-plugins-ugly gstreamer1.0-libav glib-networking
  # With this, the Python package can be imported from the build folder.
  install_packages python3-numpy
}

# For scripts/manual.
install_manual_packages() {
  install_packages mkdocs mkdocs-material mkdocstrings mkdocstrings-python-handlers black \
    python3-gi gir1.2-gstreamer-1.0
}

# Debian has no API server and no Helm. Without them, the tests of the chart are skipped.
install_kubernetes_tools() {
  local prefix=$root/.cache/kubernetes
  [[ ! -x $prefix/bin/kube-apiserver ]] && command -v micromamba >/dev/null || return 0
  echo "Installing Kubernetes, etcd and Helm from conda-forge into $prefix"
  micromamba create -q -y -p "$prefix" -c conda-forge kubernetes-server=1.34 etcd=3.4 kubernetes-helm=4 ||
    rm -rf "$prefix"
}

install_test_packages() {
  install_packages libgtest-dev libgmock-dev librapidcheck-dev pocl-opencl-icd mesa-opencl-icd oclgrind python3-venv \
    espeak-ng \
    clang-14 gstreamer1.0-gl libegl-mesa0 libgl1-mesa-dri libgl1 \
    cmake ffmpeg mosquitto mosquitto-clients kcat openssl systemd time \
    curl iproute2 groff-base pango1.0-tools python3-gi python3-numpy gir1.2-gst-rtsp-server-1.0
  # The examples of the manual use it.
  install_packages jq
}

# A browser for the status page, and promtool for the metrics. Its package is only unpacked, since installing
# it would start a Prometheus server.
install_page_test_tools() {
  install_packages chromium-headless-shell fonts-dejavu-core
  [[ ! -x $build/tools/usr/bin/promtool ]] || return 0
  echo "Unpacking promtool into $build/tools"
  mkdir -p "$build/tools"
  as_root apt-get update -qq
  (cd "$build/tools" && apt-get download -qq prometheus &&
    dpkg-deb --fsys-tarfile prometheus_*.deb | tar -x ./usr/bin/promtool && rm prometheus_*.deb)
}

# configure FOLDER [MESON_OPTION...]
configure() {
  local folder=$1
  shift
  if [[ ! -f $folder/build.ninja ]]; then
    meson setup "$folder" "$root" "$@"
  elif (($# > 0)); then
    meson configure "$folder" "$@"
  fi
}

# Runs a command with its heap in huge pages, which saves Clang and clang-tidy a tenth of their time.
with_huge_pages() {
  GLIBC_TUNABLES=glibc.malloc.hugetlb=1:glibc.malloc.top_pad=0x4000000 "$@"
}

# Ninja's default of two jobs more than there are cores only costs memory here.
compile() {
  local folder=$1
  shift
  ninja -C "$folder" -j "$(nproc)" "$@"
}

# Makes .venv hold the pinned Python packages of the tests and linters.
make_venv() {
  local pins=$root/tests/requirements.txt
  # One that has further packages will do, so that checkouts of several revisions can share it.
  [[ -f $venv/requirements.txt ]] && ! grep -qvxFf "$venv/requirements.txt" "$pins" && return 0
  install_packages python3-venv
  echo "Installing Python packages into $venv"
  /usr/bin/python3 -m venv --clear "$venv"
  "$venv/bin/pip" install --quiet --no-compile --no-deps --requirement "$pins"
  cp "$pins" "$venv/requirements.txt"
}
