#!/bin/sh
# Sets up the USB gadget that sluice-stick serves. Run it as root, on the board.
# Usage: sluice-stick-gadget create|plug|unplug|remove
#   create  makes the gadget, and mounts its FunctionFS on /dev/usb-ffs/NAME for the group plugdev
#   plug    shows it to the host, once sluice-stick has started
# The settings are STICK_VENDOR_ID, STICK_PRODUCT_ID, STICK_SERIAL, STICK_CONTROLLER and STICK_NAME.
set -eu

name=${STICK_NAME:-sluice}
gadgets=/sys/kernel/config/usb_gadget
gadget=$gadgets/$name
endpoints=/dev/usb-ffs/$name

die() {
  echo "sluice-stick-gadget: $*" >&2
  exit 1
}

# Copies of one card have the same machine id, so the board's own number is better.
own_serial() {
  if [ -r /proc/device-tree/serial-number ]; then
    tr -cd 'A-Za-z0-9' </proc/device-tree/serial-number
  elif [ -s /etc/machine-id ]; then
    sha256sum /etc/machine-id | cut -c1-12
  fi
}

# put_id SETTING VALUE FILE: lsusb shows ids without the 0x that the kernel needs to read them as hexadecimal.
put_id() {
  echo "$2" | grep -Eqix '(0x)?[0-9a-f]{4}' || die "$1 is '$2': give four hexadecimal digits"
  echo "0x${2#0[xX]}" >"$gadget/$3"
}

create() {
  [ -d $gadgets ] || die "$gadgets is missing: load the module libcomposite, and mount configfs"
  serial=${STICK_SERIAL:-$(own_serial)}
  echo "$serial" | grep -Eqx '[A-Za-z0-9._-]{1,64}' ||
    die "the serial is '$serial': set STICK_SERIAL to at most 64 letters, digits, dots, dashes or underscores"
  group=$(sed -n 's/^plugdev:[^:]*:\([0-9]*\):.*/\1/p' /etc/group)
  [ -n "$group" ] || die "there is no group plugdev: make it with 'groupadd --system plugdev'"

  remove
  mkdir -p "$gadget/strings/0x409" "$gadget/configs/c.1" "$gadget/functions/ffs.$name" "$endpoints"
  put_id STICK_VENDOR_ID "${STICK_VENDOR_ID:-1209}" idVendor
  put_id STICK_PRODUCT_ID "${STICK_PRODUCT_ID:-0001}" idProduct
  echo Sluice >"$gadget/strings/0x409/manufacturer"
  echo "Sluice stick" >"$gadget/strings/0x409/product"
  echo "$serial" >"$gadget/strings/0x409/serialnumber"
  echo 500 >"$gadget/configs/c.1/MaxPower"
  ln -s "$gadget/functions/ffs.$name" "$gadget/configs/c.1/"
  mount -t functionfs -o "gid=$group,rmode=0750,fmode=0660" "$name" "$endpoints"
}

plug() {
  controller=${STICK_CONTROLLER:-}
  for found in /sys/class/udc/*; do
    [ -n "$controller" ] || [ ! -e "$found" ] || controller=${found##*/}
  done
  [ -n "$controller" ] || die "the board has no USB device controller: put its port in peripheral mode"
  # The endpoints appear once the daemon has described them.
  tries=0
  until [ -e "$endpoints/ep2" ]; do
    [ $((tries += 1)) -le 300 ] || die "sluice-stick is not serving $endpoints"
    sleep 0.1
  done
  echo "$controller" >"$gadget/UDC" || die "cannot bind to $controller: another gadget, such as g_ether, may have it"
}

unplug() {
  [ ! -d "$gadget" ] || [ -z "$(cat "$gadget/UDC")" ] || echo >"$gadget/UDC"
}

remove() {
  unplug
  ! grep -q " $endpoints " /proc/mounts || umount "$endpoints"
  [ -d "$gadget" ] || return 0
  rm -f "$gadget/configs/c.1/ffs.$name"
  rmdir "$gadget/configs/c.1" "$gadget/functions/ffs.$name" "$gadget/strings/0x409" "$gadget"
}

case ${1:-} in
  create | plug | unplug | remove) "$1" ;;
  *) echo "Usage: sluice-stick-gadget create|plug|unplug|remove" >&2 && exit 2 ;;
esac
